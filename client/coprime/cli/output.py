"""What every command shares: errors with no traceback, progress, and text that stays text."""

import dataclasses
import json
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from coprime_ledger.errors import CoprimeError

if TYPE_CHECKING:
    from coprime.member import Member


def plain(text: object) -> str:
    """Names and labels can hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def note(text: str) -> None:
    typer.echo(plain(text), err=True)


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except (CoprimeError, OSError, sqlite3.OperationalError) as error:
        note(f"Error: {error}")
        raise typer.Exit(1) from None


@contextmanager
def acting(home: Path, timeout: float = 0) -> Iterator["Member"]:
    from coprime.member import Member

    with reporting(), Member.open(home, timeout=timeout, notify=note) as member:
        yield member


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import console, progress

    columns = progress.TextColumn(title), progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)


def report(as_json: bool, data: object, lines: Iterable[str]) -> None:
    if as_json:
        typer.echo(json.dumps(data, indent=2, default=_encodable))
    else:
        for line in lines:
            typer.echo(plain(line))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> list[str]:
    if not (cells := [[plain(cell) for cell in row] for row in rows]):
        return [empty]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *cells)]


def listed(names: Iterable[object]) -> str:
    *most, last = [*map(str, names)] or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _encodable(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return vars(value) if dataclasses.is_dataclass(value) else str(value)
