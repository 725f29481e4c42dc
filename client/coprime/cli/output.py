"""What every command shares: errors with no traceback, and text that stays text."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from coprime_ledger.errors import CoprimeError


def plain(text: object) -> str:
    """File names and labels can hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except (CoprimeError, OSError) as error:
        typer.echo(f"Error: {plain(error)}", err=True)
        raise typer.Exit(1) from None
