"""The reconcile loop: compare what the ledger asks for with what is, and take the next steps.

Every step stores what it needs before it tells the ledger, and the contracts refuse a repeat. So a
node that is killed anywhere recovers by running the loop again.
"""

import logging
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from coprime_ledger.errors import CoprimeError, Reverted
from coprime_ledger.terms import Address, short
from coprime_node import backup, erasures, restoring
from coprime_node.access import fetching, granting
from coprime_node.archive import durability, holding
from coprime_node.checkpoints import Checkpoints
from coprime_node.database import transaction
from coprime_node.flower.carrier import Pending
from coprime_node.node import Duty, Node, check_encoder
from coprime_node.studies import approval, custody, recipient, reply, results, seats, standing

log = logging.getLogger(__name__)

FAULTS = CoprimeError, OSError, sqlite3.OperationalError
"""What the world can do to a node. Anything else is a defect, and is logged as one."""


@dataclass(frozen=True)
class _Failure:
    message: str
    pause: float
    retry_at: float


class Daemon:
    """After a failure, a step rests for twice as long each time, up to `longest_pause` seconds.

    With no pause it is being stepped by a caller, and signs a checkpoint only when it is told to.
    """

    def __init__(self, node: Node, longest_pause: float = 0) -> None:
        check_encoder()
        self.node, self._longest_pause = node, longest_pause
        self._failures: dict[tuple[bytes, str], _Failure] = {}
        self._idle_at: object = None
        self._checkpoints = Checkpoints(node)

    @property
    def failing(self) -> int:
        return len(self._failures)

    def reconcile(self) -> int:
        """Make one pass, and return the number of steps taken. One that fails stops no other."""
        node = self.node
        state = node.sync()
        outside_writes = node.database.execute("PRAGMA data_version").fetchone()
        minute = time.time() // 60
        moment = id(state), state.count, outside_writes, node.database.total_changes, minute
        signing = list(self._checkpoints.duties()) if self._longest_pause else []
        if moment == self._idle_at and not signing:
            return 0
        sources = [*EVEN_IF_SUSPENDED, *DUTIES * state.is_active(node.me)]
        duties = [duty for source in sources for duty in source(node)] + signing
        self._idle_at = None if duties else moment
        earlier, self._failures = self._failures, {}
        taken = sum(self._take(duty, earlier.get((duty.subject, duty.action))) for duty in duties)

        failures = [(subject, failure.message) for (subject, _), failure in self._failures.items()]
        if failures != node.database.execute("SELECT * FROM problems").fetchall():
            with transaction(node.database):
                node.database.execute("DELETE FROM problems")
                node.database.executemany("INSERT INTO problems VALUES (?, ?)", failures)
        return taken

    def _take(self, duty: Duty, last: _Failure | None) -> bool:
        key, name = (duty.subject, duty.action), self.node.name
        fields = {"member": name, "subject": short(duty.subject), "action": duty.action}
        if last and time.monotonic() < last.retry_at:
            self._failures[key] = last
            return False
        try:
            duty.take()
        except Pending:
            if last:
                self._failures[key] = last
            return False
        except Exception as error:
            cause = (
                str(error) if isinstance(error, FAULTS) else f"A defect: {type(error).__name__}."
            )
            pause = min(2 * last.pause if last else 1, self._longest_pause)
            message = f"{name} could not {duty.action}. {cause}"
            self._failures[key] = _Failure(message, pause, time.monotonic() + pause)
            if not isinstance(error, FAULTS):
                log.exception("A step met a defect.", extra=fields)
            elif not last or last.message != message:
                log.info("A step must wait: %s", cause, extra=fields)
            return False
        log.info("A step is done.", extra=fields)
        return True


def problems(node: Node, *subjects: bytes) -> list[str]:
    """What went wrong in the last pass: with these datasets, seals or studies, or with any."""
    rows = node.database.execute("SELECT * FROM problems")
    return [message for subject, message in rows if not subjects or subject in subjects]


def _lost_decisions(node: Node) -> Iterator[Duty]:
    """A reorganisation must not undo a refusal, a withdrawal, a revocation or a proposal."""
    query = """SELECT * FROM decisions WHERE NOT EXISTS (
        SELECT 1 FROM events WHERE subject = decisions.subject AND kind = decisions.kind)"""
    for kind, subject, contract, call in node.database.execute(query).fetchall():
        yield Duty(subject, f"restore its {kind}", partial(_send_again, node, kind, contract, call))


def _send_again(node: Node, kind: str, contract: Address, call: bytes) -> None:
    try:
        node.ledger.sender.send(kind, contract, call)
    except Reverted:
        # What it decides on may itself be on its way back to the ledger.
        raise Pending from None


# The backup is first, so that it has a key before the ledger hears of what the key protects.
EVEN_IF_SUSPENDED = (
    backup.duties,
    erasures.duties,
    holding.releases,
    custody.deletions,
    seats.deletions,
    granting.deletions,
    fetching.deletions,
)
DUTIES = (
    _lost_decisions,
    restoring.duties,
    holding.duties,
    granting.duties,
    custody.duties,
    approval.duties,
    standing.duties,
    seats.duties,
    reply.duties,
    recipient.duties,
    results.duties,
    durability.duties,
)
