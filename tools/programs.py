"""The developers' programs, fetched ahead of the tests: `python -m tools.programs`."""

import os
from pathlib import Path

from coprime_node.service import programs

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
SOLC_VERSION = "0.8.39"

# py-solc-x expects the native compiler. This wrapper makes the JavaScript build answer like it:
# it prints the version in the same form, and drops notices that would corrupt the JSON. The output
# goes through a file, because solcjs exits before a pipe has drained.
SOLC_WRAPPER = """#!/bin/sh
solcjs="$(dirname "$0")/.bin/solcjs"
if [ "$1" = --version ]; then echo "Version: $("$solcjs" --version)"; exit; fi
output=$(mktemp)
"$solcjs" "$@" >"$output"
grep -v '^>>>' "$output"
rm "$output"
"""


def require(program: str, package: str) -> None:
    """Put a program on this process's PATH, from conda-forge if the machine lacks it."""
    folder = str(programs.from_conda(program, package).parent)
    if folder not in os.get_exec_path():
        os.environ["PATH"] += os.pathsep + folder


def yosys() -> Path:
    return programs.from_conda("yosys", "yosys 0.69.*")


def verilator() -> Path:
    return programs.from_conda("verilator", "verilator")


def solc() -> Path:
    require("node", "nodejs")
    wrapper = programs.from_npm(f"solc@{SOLC_VERSION}") / "solc.sh"
    wrapper.write_text(SOLC_WRAPPER)
    wrapper.chmod(0o755)
    return wrapper


if __name__ == "__main__":
    solc()
    require("iverilog", "iverilog")
    yosys()
    verilator()
    programs.from_conda("docker-compose", "docker-compose")
    programs.from_conda("dcmdump", "dcmtk")
    programs.kubo()
    programs.anvil()
