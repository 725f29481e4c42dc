"""Writing a file so that a crash leaves either all of it or none."""

import os
import tempfile
from pathlib import Path

Location = str | os.PathLike[str]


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
