"""Writing to disk without harm: a file whole or not at all, and never into a folder in use."""

import glob
import os
import tempfile
from pathlib import Path

from coprime_ledger.errors import BadInput

Location = str | os.PathLike[str]

PARTIAL = ".partial-"


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use.", hint="Name a new or an empty folder.")


def new_file(location: Location, *suffixes: str) -> Path:
    """Call this before the work, so that a bad name costs nothing."""
    if (path := Path(location)).exists() or path.is_symlink():
        raise BadInput(f"{path} exists already.", hint="Name a new file.")
    if not path.parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise BadInput(f"The name {path.name} must end in {' or '.join(suffixes)}.")
    return path


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """The file is on the disk when this returns."""
    write_whole(path, data, mode)
    sync_names(path.parent)


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    """After a power cut the file is whole or absent, until `sync_names` makes it certain."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{PARTIAL}{path.name[:100]}-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            # Terabytes of shares must not push everything else out of the cache, and a check of
            # one should read the disk.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        Path(name).replace(path)
    except BaseException:
        Path(name).unlink(missing_ok=True)
        raise


def remove_partial(folder: Path, name: str = "") -> None:
    """Delete what killed writers left of one file, or of any."""
    for path in folder.glob(f"{PARTIAL}{glob.escape(name[:100])}*"):
        path.unlink(missing_ok=True)


def sync_names(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
