"""Waiting for the daemons to carry out what a member has asked for."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from coprime_ledger.errors import Unavailable
from coprime_ledger.state import State
from coprime_node.daemon import problems
from coprime_node.node import Node

POLL_SECONDS = 0.1
QUIET_SECONDS = 2

Advance = Callable[[str, float], bool]
"""Lets the daemons work for a moment, given what is lacking and the seconds waited so far.

It returns False to give up.
"""


@dataclass
class Patience:
    """Waits for daemons in other processes, and passes on each change in what is lacking."""

    timeout: float
    notify: Callable[[str], object] | None = None
    told: str = ""

    def __call__(self, lacking: str, waited: float) -> bool:
        if self.notify and waited > QUIET_SECONDS and lacking != self.told:
            self.notify(lacking)
            self.told = lacking
        time.sleep(POLL_SECONDS)
        return waited < self.timeout


def wait(node: Node, advance: Advance, pending: Callable[[State], str], *subjects: bytes) -> None:
    """Return once `pending` has nothing left to say."""
    start, worth_waiting = time.monotonic(), True
    while True:
        try:
            state = node.sync()
        except Unavailable as outage:
            lacking, hints = outage.message, [outage.hint]
        else:
            if not (lacking := pending(state)):
                return
            hints = problems(node, *subjects)
        if not node.home.has_daemon:
            hints = [f"{node.name}'s daemon is not running: see `coprime node status`."]
        if not worth_waiting:
            raise Unavailable(lacking, hint=" ".join(hints) or "The daemons will carry on with it.")
        worth_waiting = advance(" ".join([lacking, *hints]), time.monotonic() - start)


def custody_lacks(state: State, seal: bytes) -> str:
    if seal not in state.seals:
        return "The seal is not on the ledger yet."
    awaited = state.names(state.seals[seal].awaited)
    return awaited and f"The custody of the sealed rows needs a step from {awaited}."
