"""A file that holds one random key."""

from pathlib import Path

from filelock import FileLock

from coprime_node.crypto.cipher import new_key
from coprime_node.records import Bytes32, Record


class KeyFile(Record):
    key: Bytes32


def ensure_key(path: Path) -> bytes:
    """Read the key, drawing it first if there is no such file."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), mode=0o600):
            if not path.exists():
                KeyFile(key=new_key()).save(path)
    return KeyFile.load(path).key
