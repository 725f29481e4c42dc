"""Write a Besu QBFT chain with free gas into a folder: `genesis.py FOLDER ADDRESS...`."""

import json
import secrets
import sys
import time
from pathlib import Path

import rlp
from eth_keys.datatypes import PrivateKey

P2P_PORT = 30303
# QBFT's blocks all carry this constant.
MIX_HASH = b"ctical byzantine fault tolerance"


def write_chain(folder: Path, addresses: list[str]) -> None:
    keys = [PrivateKey(secrets.token_bytes(32)) for _ in addresses]
    for number, key in enumerate(keys, 1):
        (folder / f"validator-{number}.key").write_text(key.to_hex())
    peers = [
        f"enode://{key.public_key.to_bytes().hex()}@{address}:{P2P_PORT}"
        for key, address in zip(keys, addresses, strict=True)
    ]
    (folder / "static-nodes.json").write_text(json.dumps(peers))

    validators = sorted(key.public_key.to_canonical_address() for key in keys)
    genesis = {
        "config": {
            "chainId": 1_000_000 + secrets.randbelow(1_000_000_000),
            **dict.fromkeys(["berlinBlock", "londonBlock", "shanghaiTime", "cancunTime"], 0),
            "zeroBaseFee": True,
            "qbft": {"blockperiodseconds": 2, "epochlength": 30_000, "requesttimeoutseconds": 4},
        },
        "timestamp": hex(int(time.time())),
        "gasLimit": hex(60_000_000),
        "difficulty": "0x1",
        "mixHash": f"0x{MIX_HASH.hex()}",
        # Vanity, the validators, no vote, round zero and no seals.
        "extraData": f"0x{rlp.encode([bytes(32), validators, [], 0, []]).hex()}",
        "alloc": {},
    }
    (folder / "genesis.json").write_text(json.dumps(genesis, indent=2))


if __name__ == "__main__":
    if not (Path(sys.argv[1]) / "genesis.json").exists():
        write_chain(Path(sys.argv[1]), sys.argv[2:])
