"""A folder of images: which file is whose, and of which class."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from coprime_ledger.errors import BadInput
from coprime_node.disk import Location
from coprime_node.intake import images
from coprime_node.intake.cleaned import Key
from coprime_node.intake.elements import Directory
from coprime_node.intake.images import Header
from coprime_node.intake.labels import (
    SPLITS,
    Labels,
    Problem,
    Row,
    Split,
    class_name,
    read_labels,
    require_label,
)
from coprime_node.intake.tree import IMAGE_SUFFIXES, Tree, fold, may_be_image
from coprime_node.parallel import in_processes

LABELS = "labels.csv"
LABEL_FILES = LABELS, "labels.xlsx"

WHOSE = BadInput(
    "Nothing says whose image it is, and privacy and splits go by patient.",
    hint="Give it in a `patient` column, or say --one-image-per-patient if that is true.",
)


@dataclass(frozen=True)
class Source:
    file: str
    label: str
    """Empty while the image waits for one."""
    patient: str
    keys: tuple[Key, ...] = ()


@dataclass(frozen=True)
class Folder:
    root: Path
    sources: tuple[Source, ...]
    patients: Mapping[str, Split | None]
    """Each patient's split, where the labels give one."""
    problems: tuple[Problem, ...] = ()
    filtered: int = 0
    """The files of another modality or view."""

    @property
    def classes(self) -> list[str]:
        return sorted({source.label for source in self.sources} - {""})

    def select(self, patients: Mapping[str, Split | None]) -> Self:
        """Keep only these patients, with these splits."""
        sources = tuple(source for source in self.sources if source.patient in patients)
        return replace(self, sources=sources, patients=dict(patients), problems=())


def read_folder(
    root: Location,
    *,
    labels: Location | None = None,
    class_folders: bool = False,
    one_image_per_patient: bool = False,
    modalities: Collection[str] = (),
    views: Collection[str] = (),
) -> Folder:
    """List a folder's images. Whatever is left out is in `problems`, with the reason."""
    problems: list[Problem] = []
    tree = Tree(Path(root), problems)
    table = None if class_folders else _labels(tree, Path(labels) if labels else None)
    rows = index_rows(_resolved(tree, table, problems)) if table else {}
    if table and table.by_file:
        files = [file for _, file in rows]
    else:
        files = list(filter(may_be_image, tree.names))

    found = _Found(tree.root, problems, one_image_per_patient)
    wanted = {word.strip().upper() for word in modalities}, {word.strip().upper() for word in views}
    matched: dict[Row, set[str]] = defaultdict(set)
    paths = [tree.root / file for file in files]
    for file, header in zip(files, in_processes(_header, paths), strict=True):
        if isinstance(header, str):
            if row := rows.get(("file", file)):
                matched[row].add("")
            problems += [Problem(f"{file} ({row.where})" if row else file, header)] * bool(header)
            continue
        if row := next((rows[key] for key in (("file", file), *header.keys) if key in rows), None):
            matched[row].add(dict(header.keys).get("patient", ""))
        # A file that does not say its modality or view cannot be shown to have the wanted one.
        if any(
            w and got not in w
            for w, got in zip(wanted, (header.modality, header.view), strict=True)
        ):
            found.filtered += 1
        else:
            found.add(file, header, row)
    require_one_patient_each(matched)
    problems += unmatched(row for row in rows.values() if row not in matched)
    if not table:
        found.label_by_folder(forced=class_folders)
    _require_distinct(found.patients)
    return Folder(tree.root, tuple(found.sources), found.patients, tuple(problems), found.filtered)


def as_folder(folder: Folder | Location) -> Folder:
    return folder if isinstance(folder, Folder) else read_folder(folder)


def index_rows(rows: Iterable[Row]) -> dict[Key, Row]:
    index: dict[Key, Row] = {}
    for row in rows:
        first = index.setdefault(row.key, row)
        if replace(row, where=first.where) != first:
            raise BadInput(
                f"{row.where} gives {' '.join(row.key)} another label, patient or split than "
                f"{first.where}.",
                hint=f"Keep one row for each {row.key[0]}.",
            )
    return index


def unmatched(rows: Iterable[Row]) -> list[Problem]:
    hint = "Check it for lost leading zeros."
    return [Problem(row.where, f"No image has the {' '.join(row.key)}. {hint}") for row in rows]


def require_one_patient_each(matched: Mapping[Row, Collection[str]]) -> None:
    for row, patients in matched.items():
        if len(patients) > 1:
            raise BadInput(
                f"{row.where}: images of {len(patients)} patients have the {' '.join(row.key)}.",
                hint="Key the labels by something that tells them apart.",
            )


def note_split(
    splits: dict[str, Split | None], patient: str, split: Split | None, where: str
) -> None:
    known = splits[patient] = splits.get(patient) or split
    if split and split != known:
        raise BadInput(
            f"{where} puts a patient in {split} who has other images in {known}.",
            hint="All of a patient's images must be on one side.",
        )


def _labels(tree: Tree, named: Path | None) -> Labels | None:
    present = [tree.root / name for name in tree.names if name.lower() in LABEL_FILES]
    if not named and len(present) > 1:
        names = " and ".join(path.name for path in present)
        raise BadInput(f"{tree.root} has both {names}.", hint="Choose one with --labels.")
    return read_labels(named or present[0]) if named or present else None


def _resolved(tree: Tree, table: Labels, problems: list[Problem]) -> list[Row]:
    """The rows, with each file under its real name. An image that no row lists is a problem."""
    problems += table.problems
    if not table.by_file:
        return list(table.rows)
    rows = []
    for row in table.rows:
        try:
            rows.append(replace(row, key=("file", tree.find(row.key[1]))))
        except BadInput as error:
            problems.append(Problem(row.where, str(error)))
    listed = {fold(file) for _, file in (*table.faulty, *(row.key for row in rows))}
    for file in filter(may_be_image, tree.names):
        named_like_one = file.lower().endswith(IMAGE_SUFFIXES)
        if fold(file) not in listed and (
            named_like_one or isinstance(_header(tree.root / file), Header)
        ):
            problems.append(Problem(file, f"It has no row in {table.name}. Add one."))
    return rows


def _header(path: Path) -> Header | str:
    """A file's header, or what is wrong with the file. Nothing is wrong with a DICOMDIR."""
    try:
        return images.header(path)
    except Directory:
        return ""
    except BadInput as error:
        return str(error)


@dataclass
class _Found:
    root: Path
    problems: list[Problem]
    one_image_per_patient: bool
    sources: list[Source] = field(default_factory=list)
    patients: dict[str, Split | None] = field(default_factory=dict)
    filtered: int = 0

    def add(self, file: str, header: Header, row: Row | None) -> None:
        own = dict(header.keys).get("patient", "")
        patient = (row and row.patient) or own
        if not patient and self.one_image_per_patient:
            with (self.root / file).open("rb") as opened:
                patient = f"image {hashlib.file_digest(opened, 'sha256').hexdigest()}"
        if not patient:
            self.problems.append(Problem(f"{file} ({row.where})" if row else file, str(WHOSE)))
            return
        keys = dict.fromkeys([("file", fold(file)), *header.keys, ("patient", patient)])
        self.sources.append(Source(file, row.label if row else "", patient, tuple(keys)))
        note_split(self.patients, patient, row.split if row else None, row.where if row else file)

    def label_by_folder(self, forced: bool) -> None:
        """Take `class/...` or `train/class/...` as labels.

        Members see class names, and folders are as often named for patients. So unless it is
        forced, this takes two or more folders that each hold several patients.
        """
        places = {}
        patients = defaultdict(set)
        for source in self.sources:
            first, *rest = [*map(class_name, source.file.split("/")[:-1]), ""]
            places[source] = (
                (SPLITS[first], rest[0]) if first and first in SPLITS else (None, first)
            )
            patients[places[source][1]].add(source.patient)
        plausible = (
            "" not in patients and len(patients) > 1 and min(map(len, patients.values())) > 1
        )
        if not (forced or plausible):
            return
        self.sources = []
        for source, (split, label) in places.items():
            try:
                self.sources.append(replace(source, label=label and require_label(label)))
            except BadInput as error:
                self.problems.append(Problem(source.file, str(error)))
            note_split(self.patients, source.patient, split, source.file)


def _require_distinct(patients: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for patient in patients:
        if (other := spellings.setdefault(patient.casefold(), patient)) != patient:
            raise BadInput(
                f"The patients {other} and {patient} differ only in letter case.",
                hint="Spell them alike if they are one patient, and apart if they are two.",
            )
