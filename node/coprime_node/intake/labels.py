"""`labels.csv`, as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from coprime_ledger.errors import BadInput

MAX_BYTES = 256 << 20
MAX_ROWS_ABOVE_HEADER = 20
SEPARATORS = ",;\t|"
FORMULA = re.compile(r"'*[=+@-]")

Split = Literal["train", "test"]

COLUMNS = {
    "file": {"file", "filename", "filepath", "path", "image"},
    "label": {"label", "class"},
    "patient": {"patient", "patientid"},
    "split": {"split"},
}


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    label: str
    patient: str
    split: str
    overfull: bool
    """It has more cells than the header, so a separator has probably shifted them."""


def class_name(label: str) -> str:
    """The one spelling of a label: `Normal` and ` normal` are the same class."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula. Reading a label undoes this."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def read_labels(path: Path) -> list[Row]:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB.", hint="Split the folder.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text.", hint='Save it as "CSV UTF-8".') from None
    for separator in SEPARATORS:
        rows = _cells(path, text, separator)
        for _, header in islice(rows, MAX_ROWS_ABOVE_HEADER + 1):
            if places := _find_columns(path, header):
                width = len(header)
                return [_row(line, cells, places, width) for line, cells in rows if cells != header]
    raise BadInput(
        f"{path} has no header row with a `file` and a `label` column.",
        hint="Begin it with: file,label,patient",
    )


def _cells(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise BadInput(f"{path}, line {reader.line_num}: {error}.") from None


def _find_columns(path: Path, header: list[str]) -> dict[str, int]:
    words = ["".join(filter(str.isalnum, cell.casefold())) for cell in header]
    found = {
        # A column's own name wins over its other spellings.
        column: [at for at, word in enumerate(words) if word == column]
        or [at for at, word in enumerate(words) if word in spellings]
        for column, spellings in COLUMNS.items()
    }
    if not (found["file"] and found["label"]):
        return {}
    for column, places in found.items():
        if len(places) > 1:
            names = " and ".join(repr(header[at]) for at in places)
            raise BadInput(
                f"{path} has {names}, and either could be the {column}.", hint="Keep one."
            )
    return {column: places[0] for column, places in found.items() if places}


def _row(line: int, cells: list[str], places: dict[str, int], width: int) -> Row:
    value = {column: cells[at] for column, at in places.items() if at < len(cells)}
    label = value.get("label", "")
    return Row(
        line,
        value.get("file", "").replace("\\", "/"),
        class_name(label[1:] if FORMULA.match(label) and label[0] == "'" else label),
        unicodedata.normalize("NFC", value.get("patient", "")),
        unicodedata.normalize("NFKC", value.get("split", "")).casefold().rstrip("."),
        overfull=any(cells[width:]),
    )
