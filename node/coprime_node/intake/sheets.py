"""The rows of a CSV file or a workbook, as text."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from coprime_ledger.errors import BadInput

MAX_BYTES = 256 << 20
SEPARATORS = ",;\t|"

Rows = Iterator[tuple[int, list[str]]]
"""Each row that has anything in it, with its number."""


def readings(path: Path) -> Iterator[tuple[str, Rows]]:
    """Each way to read a file, by name: a workbook's sheets, or CSV with each separator."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB.", hint="Split it.")
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
        return
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(
            f"{path} is not UTF-8 text.", hint='Save it as "CSV UTF-8" or .xlsx.'
        ) from None
    for separator in SEPARATORS:
        yield "", _csv(path, text, separator)


def _csv(path: Path, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        yield from _filled((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise BadInput(f"{path}, line {reader.line_num}: {error}.") from None


def _sheets(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * MAX_BYTES:
                raise BadInput(f"{path} unpacks to more than {4 * MAX_BYTES >> 30} GiB.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = {}
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            # Some programs record the wrong extent, and rows beyond it would be lost.
            sheet.reset_dimensions()
            rows = ((number, map(_text, row)) for number, row in enumerate(sheet.iter_rows(), 1))
            sheets[sheet.title] = list(_filled(rows))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise BadInput(
            f"{path} is not a readable workbook: {error}", hint="Save it again."
        ) from None
    return ((title, iter(rows)) for title, rows in sheets.items())


def _text(cell: Any) -> str:
    """A cell as the spreadsheet shows it, so that 7 in the format 000 is the patient 007."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(
            len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        )
    return str(value)


def _filled(rows: Iterable[tuple[int, Iterable[str]]]) -> Rows:
    for number, cells in rows:
        if any(stripped := [cell.strip() for cell in cells]):
            yield number, stripped
