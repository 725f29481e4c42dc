"""A member's own copy of the trail, in SQLite, checked against the running hash as it grows."""

import logging
import sqlite3

from coprime_ledger.errors import BrokenTrail
from coprime_ledger.events import FOUNDING_EVENTS, Event, first_head, linked
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State

log = logging.getLogger(__name__)

SCHEMA = """
CREATE TABLE events (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, subject BLOB NOT NULL, actor TEXT NOT NULL,
    time INTEGER NOT NULL, data BLOB NOT NULL, head BLOB NOT NULL, block INTEGER NOT NULL
) STRICT;
CREATE INDEX events_by_subject ON events (subject);
"""


class Index:
    """Several processes may share the database, if they take turns at `sync`."""

    state: State
    _next_block: int

    def __init__(self, ledger: Ledger, database: sqlite3.Connection) -> None:
        self._ledger, self._database = ledger, database
        self._forget()

    def sync(self) -> State:
        """Bring `state` up to the last confirmed block. A reorganisation replaces the object."""
        self._replay()
        height = self._ledger.height()
        # The contract's own hash says whether anything is new, and whether the past still stands.
        tip = self._ledger.trail.tip(height)
        if tip != (self.state.count, self.state.head):
            try:
                self._store(self.state.count, self.state.head, self._next_block, height, tip)
            except BrokenTrail:
                self._store(0, self._first_head, self._ledger.consortium.first_block, height, tip)
                log.warning("The chain was reorganised, so the trail has been read again.")
            self._replay()
        self._next_block = height + 1
        return self.state

    @property
    def _first_head(self) -> bytes:
        consortium = self._ledger.consortium
        return first_head(consortium.chain_id, consortium.trail, consortium.writers)

    def _forget(self) -> None:
        self.state = State(head=self._first_head)
        self._next_block = self._ledger.consortium.first_block

    def _store(
        self, count: int, head: bytes, first: int, last: int, tip: tuple[int, bytes]
    ) -> None:
        """Replace everything after event `count`, or change nothing."""
        events = list(linked(self._ledger.events(first, last), count, head))
        if tip != ((events[-1].number, events[-1].head) if events else (count, head)):
            raise BrokenTrail(f"The endpoint's logs do not add up to the trail's {tip[0]} events.")
        for event in events[:FOUNDING_EVENTS]:
            if (
                event.number == FOUNDING_EVENTS
                and event.head != self._ledger.consortium.fingerprint
            ):
                raise BrokenTrail(
                    "This ledger does not have the consortium's fingerprint.",
                    hint="Check that the endpoint is the consortium's.",
                )
        with self._database:
            self._database.execute("DELETE FROM events WHERE number > ?", [count])
            rows = (tuple(vars(event).values()) for event in events)
            self._database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _replay(self) -> None:
        query = "SELECT head FROM events WHERE number = ?"
        last = self._database.execute(query, [self.state.count]).fetchone()
        if self.state.count and last != (self.state.head,):
            self._forget()
        query = "SELECT * FROM events WHERE number > ? ORDER BY number"
        for row in self._database.execute(query, [self.state.count]):
            event = Event(*row)
            self.state.apply(event)
            self._next_block = event.block + 1


def in_memory(ledger: Ledger) -> Index:
    database = sqlite3.connect(":memory:")
    database.executescript(SCHEMA)
    return Index(ledger, database)
