"""Finding an id from its first digits."""

from collections.abc import Iterable

from coprime_ledger.errors import BadInput

MIN_ID_DIGITS = 8


def matching(ids: Iterable[bytes], typed: str) -> list[bytes]:
    """The ids that begin with these hex digits."""
    digits = typed.strip().lower().removeprefix("0x")
    return [id_ for id_ in ids if len(digits) >= MIN_ID_DIGITS and id_.hex().startswith(digits)]


def one_of(ids: Iterable[bytes], typed: str, what: str) -> bytes:
    if len(found := matching(ids, typed)) != 1:
        raise BadInput(
            f"No one {what} has an id that begins {typed!r}.",
            hint=f"Give at least {MIN_ID_DIGITS} of its digits, from the list.",
        )
    return found[0]
