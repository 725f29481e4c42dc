"""De-identifying many files on every core, for the archive, for a check, or into another folder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from coprime_ledger.errors import BadInput
from coprime_node.crypto.tags import Tag
from coprime_node.intake import images
from coprime_node.intake.cleaned import Cleaned
from coprime_node.intake.elements import Directory
from coprime_node.intake.folder import Folder, Source
from coprime_node.intake.labels import Problem
from coprime_node.intake.pseudonyms import Pseudonyms
from coprime_node.intake.tree import may_be_image
from coprime_node.parallel import in_processes

HELD_FOLDER = "held"

# glibc keeps freed memory up to twice the largest block that it has seen. Until it has seen a large
# one, it gives each file's buffers back, and every file pays to fault them in again.
bytes(16 << 20)


def cleaned_sources(
    folder: Folder, pseudonyms: Pseudonyms, *, with_data: bool = True
) -> Iterator[tuple[Source, Cleaned | Problem]]:
    work = partial(_clean, folder.root, pseudonyms, with_data)
    results = in_processes(work, folder.sources, lambda source: size_of(folder.root / source.file))
    return zip(folder.sources, results, strict=True)


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def copy_cleaned(
    source: Path, target: Path, pseudonyms: Pseudonyms, with_held: bool, file: str
) -> tuple[str, str, str]:
    """Write one file into `target`. Returns its name, its outcome, and the reason for that."""
    if not may_be_image(file):
        return file, "skipped", "It is not an image."
    try:
        data = images.read_file(source / file)
        cleaned = images.clean(data, None, pseudonyms)
    except Directory as error:
        return file, "skipped", str(error)
    except BadInput as error:
        return file, "failed", str(error)
    if cleaned.hold and not with_held:
        return file, "held", cleaned.hold
    name = Tag.FILE_ID.derive(pseudonyms.key, cleaned.patient, file).hex()[:24]
    folder = target / (HELD_FOLDER if cleaned.hold else "") / (cleaned.patient or "no-patient")
    folder.mkdir(parents=True, exist_ok=True)
    # Under another name until it is whole. The sources are still there if the machine fails.
    (partial_file := folder / f".{name}").write_bytes(cleaned.data)
    partial_file.replace(folder / f"{name}.{images.suffix(cleaned.data)}")
    return file, "held" if cleaned.hold else "written", cleaned.hold


def _clean(
    root: Path, pseudonyms: Pseudonyms, with_data: bool, source: Source
) -> Cleaned | Problem:
    try:
        cleaned = images.admit(images.read_file(root / source.file), source.patient, pseudonyms)
    except BadInput as error:
        return Problem(source.file, str(error))
    return cleaned if with_data else replace(cleaned, data=b"")
