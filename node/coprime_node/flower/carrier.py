"""What a recipient's daemon asks of Flower, wherever Flower runs."""

from collections.abc import Callable, Sequence

from coprime_ledger.errors import Unavailable
from coprime_ledger.terms import Address
from coprime_node.records import Record

MAX_ERROR = 500


class Answers(Record):
    """What came back from a round. Nothing here is trusted."""

    replies: list[bytes]
    errors: list[str]


class Pending(Exception):
    """Nothing is wrong, and there is nothing to do yet. Ask again."""


Carrier = Callable[[bytes, Sequence[Address]], Answers]
"""Takes a request to these members in one round. It may raise `Pending` while the round runs."""


def no_carrier(_request: bytes, _members: Sequence[Address]) -> Answers:
    raise Unavailable("Only the daemon runs Flower rounds.", hint="Start `coprime node run`.")


def printable(text: str | None) -> str:
    """Another member's error text, made fit for a log or a terminal."""
    return "".join(filter(str.isprintable, (text or "")[:MAX_ERROR]))
