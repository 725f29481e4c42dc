"""The files under a folder."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from coprime_ledger.errors import BadInput
from coprime_node.intake.labels import Problem

IMAGE_SUFFIXES = (
    ".dcm",
    ".dicom",
    ".ima",
    ".jpeg",
    ".jpg",
    ".nii",
    ".nii.gz",
    ".png",
    ".tif",
    ".tiff",
)
# What operating systems and office programs leave behind.
LITTER = "._", "~$", ".DS_Store", "Thumbs.db", "desktop.ini"
NOT_IMAGES = ".csv", ".htm", ".html", ".inf", ".json", ".md", ".txt", ".xlsx", ".xml"


def walk(root: Path, problems: list[Problem]) -> Iterator[str]:
    """Yield paths from the root, in order. Linked folders are entered once each."""
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    seen = set()

    def unreadable(error: OSError) -> None:
        problems.append(Problem(os.path.relpath(error.filename, root), f"{error.strerror}."))

    for folder, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in (".git", "__MACOSX"))
        prefix = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
        yield from (prefix + name for name in sorted(names) if not name.startswith(LITTER))


def may_be_image(name: str) -> bool:
    return not name.lower().endswith(NOT_IMAGES)


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(name)).casefold()


class Tree:
    """Finds a written path as Windows and macOS would."""

    def __init__(self, root: Path, problems: list[Problem]) -> None:
        self.root, self.names = root, list(walk(root, problems))
        self._folded = defaultdict(list)
        for name in self.names:
            self._folded[fold(name)].append(name)

    def find(self, written: str) -> str:
        name = os.path.normpath(written)
        if Path(name).is_absolute():
            name = os.path.relpath(name, self.root)
        if name.partition("/")[0] == "..":
            raise BadInput(f"{written} is outside the folder.", hint="Give a path inside it.")
        matches = self._folded.get(fold(name), [])
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        raise BadInput(f"There is no file {written}.", hint="Give its path from the folder.")
