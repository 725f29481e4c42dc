"""A labels file, as spreadsheets save it: which class, patient and split each image has."""

import unicodedata
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from coprime_ledger.errors import BadInput
from coprime_ml.spec import MAX_CLASS_NAME
from coprime_node.intake.cleaned import Key
from coprime_node.intake.sheets import readings
from coprime_node.spreadsheet import FORMULA

MAX_ROWS_ABOVE_HEADER = 20

Split = Literal["train", "test"]
SPLITS: dict[str, Split | None] = {
    "": None,
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["train", "training", "val", "valid", "validation"], "train"),
}

KEYS = {
    "file": {"filename", "filepath", "path", "image"},
    "series": {"seriesuid", "seriesinstanceuid"},
    "study": {"studyuid", "studyinstanceuid"},
    "accession": {"accessionnumber", "accessionno"},
    "patient": {"patientid"},
}
"""The columns that can say which images a row is about, the most particular first."""
COLUMNS = KEYS | {"label": {"class"}, "split": set()}


@dataclass(frozen=True)
class Problem:
    """Why a file or a row was left out. It may name a patient, so it never leaves the hospital."""

    where: str
    what: str

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


@dataclass(frozen=True)
class Row:
    where: str
    key: Key
    label: str
    patient: str
    split: Split | None


@dataclass(frozen=True)
class Labels:
    name: str
    by_file: bool
    rows: tuple[Row, ...]
    problems: tuple[Problem, ...]
    faulty: frozenset[Key]
    """The keys of the rows that are in `problems`."""


def class_name(label: str) -> str:
    """The one spelling of a label: `Normal` and ` normal` are the same class."""
    visible = (
        letter for letter in label if letter != "\0" and unicodedata.category(letter) != "Cf"
    )
    return " ".join(unicodedata.normalize("NFC", "".join(visible)).casefold().split())


def require_label(label: str) -> str:
    if not 0 < len(label) <= MAX_CLASS_NAME or not label.isprintable():
        raise BadInput(f"It needs a label of 1 to {MAX_CLASS_NAME} printable characters.")
    return label


def read_labels(path: Path) -> Labels:
    found: dict[str, Labels] = {}
    for sheet, rows in readings(path):
        for _, header in islice(rows, 0 if sheet in found else MAX_ROWS_ABOVE_HEADER + 1):
            if places := _find_columns(path, header):
                body = [(line, cells) for line, cells in rows if cells != header]
                found[sheet] = _parse(
                    path.name, "row" if sheet else "line", body, places, len(header)
                )
                break
    if len(found) > 1:
        raise BadInput(
            f"{path} has labels on the sheets {' and '.join(found)}.", hint="Keep them on one."
        )
    if not found:
        raise BadInput(
            f"{path} has no header row with a `label` column and one of {', '.join(KEYS)}.",
            hint="Begin it with: file,label,patient",
        )
    return next(iter(found.values()))


def _find_columns(path: Path, header: list[str]) -> dict[str, int]:
    words = ["".join(filter(str.isalnum, _folded(cell))) for cell in header]
    found = {
        # A column's own name wins over its other spellings.
        column: [at for at, word in enumerate(words) if word == column]
        or [at for at, word in enumerate(words) if word in spellings]
        for column, spellings in COLUMNS.items()
    }
    if not (found["label"] and any(found[key] for key in KEYS)):
        return {}
    for column, places in found.items():
        if len(places) > 1:
            names = " and ".join(repr(header[at]) for at in places)
            raise BadInput(
                f"{path} has {names}, and either could be the {column}.", hint="Keep one."
            )
    return {column: places[0] for column, places in found.items() if places}


def _parse(
    name: str, unit: str, body: list[tuple[int, list[str]]], places: dict[str, int], width: int
) -> Labels:
    column = next(key for key in KEYS if key in places)
    rows, problems, faulty = [], [], set()
    for line, cells in body:
        value = {
            title: unicodedata.normalize("NFC", cells[at]) if at < len(cells) else ""
            for title, at in places.items()
        }
        where, key = f"{name}, {unit} {line}", (column, value[column].replace("\\", "/"))
        try:
            if any(cells[width:]):
                raise BadInput(
                    "It has more cells than the header.", hint="Quote any with a separator."
                )
            rows.append(_row(where, key, value))
        except BadInput as error:
            problems.append(Problem(where, str(error)))
            faulty.add(key)
    return Labels(name, column == "file", tuple(rows), tuple(problems), frozenset(faulty))


def _row(where: str, key: Key, value: dict[str, str]) -> Row:
    if not key[1]:
        raise BadInput(f"It names no {key[0]}.", hint="Fill that cell, or delete the row.")
    if (split := _folded(value.get("split", "")).rstrip(".")) not in SPLITS:
        raise BadInput(f"The split is {split!r}.", hint="Write train or test, or nothing.")
    label = value["label"]
    label = class_name(label[1:] if label.startswith("'") and FORMULA.match(label) else label)
    return Row(where, key, require_label(label), value.get("patient", ""), SPLITS[split])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
