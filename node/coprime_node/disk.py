"""Writing to disk without harm: a file whole or not at all, and never into a folder in use."""

import os
import tempfile
from pathlib import Path

from coprime_ledger.errors import BadInput

Location = str | os.PathLike[str]


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use.", hint="Name a new or an empty folder.")


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """The file is on the disk when this returns."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
