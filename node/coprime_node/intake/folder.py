"""A folder of images with its `labels.csv`: which file is whose, and of which class."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from coprime_ledger.errors import BadInput
from coprime_ml.spec import MAX_CLASS_NAME
from coprime_node.intake import images
from coprime_node.intake.labels import Row, Split, read_labels

LABELS = "labels.csv"
IMAGE_SUFFIXES = {".dcm", ".dicom", ".ima", ".jpeg", ".jpg", ".png"}
SPLITS: dict[str, Split | None] = {
    "": None,
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["train", "training", "val", "valid", "validation"], "train"),
}


@dataclass(frozen=True)
class Problem:
    """Why a file or a row was left out. It may name a patient, so it never leaves the hospital."""

    where: str
    what: str

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


@dataclass(frozen=True)
class Source:
    file: str
    label: str
    patient: str


@dataclass(frozen=True)
class Folder:
    root: Path
    sources: tuple[Source, ...]
    patients: Mapping[str, Split | None]
    """Each patient's split, where the labels give one."""
    problems: tuple[Problem, ...] = ()

    @property
    def classes(self) -> list[str]:
        return sorted({source.label for source in self.sources})

    def select(self, patients: Mapping[str, Split | None]) -> Self:
        """Keep only these patients, with these splits."""
        sources = tuple(source for source in self.sources if source.patient in patients)
        return replace(self, sources=sources, patients=dict(patients), problems=())


def read_folder(root: str | os.PathLike[str]) -> Folder:
    """List a folder's labelled images. Whatever is left out is in `problems`, with the reason."""
    root = Path(root)
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    files = _Files(root)
    try:
        labels = files.find(LABELS)
    except BadInput:
        raise BadInput(
            f"{root} has no {LABELS}.", hint="It needs the columns: file,label,patient"
        ) from None
    sources: dict[str, Source] = {}
    patients: dict[str, Split | None] = {}
    problems, listed = [], set()
    for row in read_labels(root / labels):
        where = f"{labels}, line {row.line}"
        try:
            listed.add(file := files.find(row.file))
            source, split = _source(root, file, row)
        except BadInput as error:
            problems.append(Problem(where, str(error)))
            continue
        if sources.setdefault(file, source) != source:
            raise BadInput(
                f"{where} gives {file} another label or patient than an earlier line.",
                hint="Keep one row for each file.",
            )
        known = patients[source.patient] = patients.get(source.patient) or split
        if split and split != known:
            raise BadInput(
                f"{where} puts patient {source.patient} in {split}, an earlier line in {known}.",
                hint="All of a patient's images must be on one side.",
            )
    problems += [
        Problem(file, f"It has no row in {labels}.")
        for file in sorted(files.names - listed)
        if Path(file).suffix.lower() in IMAGE_SUFFIXES
    ]
    if not sources:
        raise BadInput(f"{root} has no usable image.", hint=str(problems[0]) if problems else "")
    _require_distinct(patients)
    return Folder(root, tuple(sources.values()), patients, tuple(problems))


def _source(root: Path, file: str, row: Row) -> tuple[Source, Split | None]:
    if row.overfull:
        raise BadInput("It has more cells than the header.", hint="Quote cells with a separator.")
    if not 0 < len(row.label) <= MAX_CLASS_NAME or not row.label.isprintable():
        raise BadInput(f"{file} needs a label of 1 to {MAX_CLASS_NAME} printable characters.")
    if row.split not in SPLITS:
        raise BadInput(f"The split is {row.split!r}.", hint="Write train or test, or nothing.")
    if not (patient := row.patient or images.patient_of(root / file)):
        raise BadInput(
            f"Nothing says whose image {file} is, and privacy is counted by patient.",
            hint="Give it in a `patient` column.",
        )
    return Source(file, row.label, patient), SPLITS[row.split]


def _require_distinct(patients: Mapping[str, object]) -> None:
    spellings: dict[str, str] = {}
    for patient in patients:
        if (other := spellings.setdefault(patient.casefold(), patient)) != patient:
            raise BadInput(
                f"The patients {other} and {patient} differ only in letter case.",
                hint="Spell them alike if they are one patient, and apart if they are two.",
            )


class _Files:
    """The files under a folder, found as Windows and macOS would find them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.names = {
            f"{folder}/{name}"[len(f"{root}/") :]
            for folder, _, names in os.walk(root)
            for name in names
            if not name.startswith(".")
        }
        self._folded = defaultdict(list)
        for name in self.names:
            self._folded[self._fold(name)].append(name)

    def find(self, written: str) -> str:
        if not written:
            raise BadInput("It names no file.")
        name = os.path.normpath(written)
        if Path(name).is_absolute():
            name = os.path.relpath(name, self._root)
        if name.partition("/")[0] == "..":
            raise BadInput(f"{written} is outside the folder.", hint="Give a path inside it.")
        # The second test is for a file behind a linked folder, which the walk does not enter.
        if name in self.names or os.path.isfile(self._root / name):  # noqa: PTH113
            return name
        if len(matches := self._folded[self._fold(name)]) == 1:
            return matches[0]
        raise BadInput(f"There is no file {written}.", hint="Give its path from the folder.")

    @staticmethod
    def _fold(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()
