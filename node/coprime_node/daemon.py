"""The reconcile loop: compare what the ledger asks for with what is, and take the next steps.

Every step stores what it needs before it tells the ledger, and the contracts refuse a repeat. So a
node that is killed anywhere recovers by running the loop again.
"""

import logging
import sqlite3

from coprime_ledger.errors import CoprimeError
from coprime_ledger.terms import short
from coprime_node.archive import holding
from coprime_node.database import transaction
from coprime_node.node import Node
from coprime_node.studies import approval, custody, recipient, seats

log = logging.getLogger(__name__)

DUTIES = holding.duties, custody.duties, approval.duties, seats.duties, recipient.duties


def reconcile(node: Node) -> int:
    """Make one pass, and return the number of steps taken. One that fails stops no other."""
    taken, failures = 0, []
    with node.home.lock("reconcile"):
        if not node.sync().is_active(node.me):
            return 0
        for duty in [duty for duties in DUTIES for duty in duties(node)]:
            try:
                duty.take()
            except (CoprimeError, OSError, sqlite3.OperationalError) as error:
                failures.append((duty.subject, f"{node.name} could not {duty.action}. {error}"))
                log.info("%s: %s", short(duty.subject), failures[-1][1])
            else:
                taken += 1
        if failures != node.database.execute("SELECT * FROM problems").fetchall():
            with transaction(node.database):
                node.database.execute("DELETE FROM problems")
                node.database.executemany("INSERT INTO problems VALUES (?, ?)", failures)
    return taken


def problems(node: Node, *subjects: bytes) -> list[str]:
    """What went wrong with these datasets, seals or studies in the last pass."""
    rows = node.database.execute("SELECT * FROM problems")
    return [message for subject, message in rows if subject in subjects]
