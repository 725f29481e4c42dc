"""Waiting for the daemons to carry out what a member has asked for."""

from collections.abc import Callable, Iterable

from coprime_ledger.errors import Unavailable
from coprime_ledger.state import State
from coprime_node.daemon import problems
from coprime_node.node import Node

Advance = Callable[[], bool]
"""Lets the daemons work for a moment. It returns False when more waiting would not help."""


def wait(
    node: Node, advance: Advance, pending: Callable[[State], str], subjects: Iterable[bytes]
) -> None:
    """Return once `pending` has nothing left to say."""
    while lacking := pending(node.sync()):
        if not advance():
            hints = problems(node, *subjects) or ["It will go on when they are back."]
            raise Unavailable(lacking, hint=" ".join(hints))
