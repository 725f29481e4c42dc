"""Compile the contracts into the committed artifacts: `python -m tools.artifacts`."""

import json
from typing import Any

import solcx

from tools.programs import ROOT, SOLC_VERSION, solc

SOURCES = ROOT / "contracts" / "solidity"
ARTIFACTS = ROOT / "contracts" / "coprime_ledger" / "artifacts"

SETTINGS = {
    # Later targets can emit an opcode that py-evm rejects.
    "evmVersion": "cancun",
    "optimizer": {"enabled": True, "runs": 200},
    "viaIR": True,
    # Without the source's hash in it, the bytecode survives an edit to a comment.
    "metadata": {"appendCBOR": False},
    "outputSelection": {
        "*": {"*": ["abi", "userdoc", "evm.bytecode.object", "evm.deployedBytecode.object"]}
    },
}


def compile_contracts() -> dict[str, dict[str, Any]]:
    sources = {path.name: {"content": path.read_text()} for path in sorted(SOURCES.glob("*.sol"))}
    output = solcx.compile_standard(
        {"language": "Solidity", "sources": sources, "settings": SETTINGS}, solc_binary=solc()
    )
    if warnings := [entry["formattedMessage"] for entry in output.get("errors", [])]:
        raise RuntimeError("\n".join(warnings))
    return {
        name: {
            "compiler": SOLC_VERSION,
            "abi": contract["abi"],
            "errors": {
                signature: notices[0]["notice"]
                for signature, notices in contract["userdoc"]["errors"].items()
            },
            "bytecode": contract["evm"]["bytecode"]["object"],
            "runtime": contract["evm"]["deployedBytecode"]["object"],
        }
        for contracts in output["contracts"].values()
        for name, contract in contracts.items()
        if contract["evm"]["bytecode"]["object"]
    }


if __name__ == "__main__":
    for name, artifact in compile_contracts().items():
        (ARTIFACTS / f"{name}.json").write_text(json.dumps(artifact, indent=1) + "\n")
