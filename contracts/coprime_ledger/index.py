"""A member's own copy of the trail, in SQLite, checked against the running hash as it grows."""

import sqlite3
from dataclasses import astuple

from coprime_ledger.errors import BrokenTrail
from coprime_ledger.events import FOUNDING_EVENTS, Event, first_head, linked
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State

SCHEMA = """
CREATE TABLE events (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, subject BLOB NOT NULL, actor TEXT NOT NULL,
    time INTEGER NOT NULL, data BLOB NOT NULL, head BLOB NOT NULL, block INTEGER NOT NULL
) STRICT;
"""


class Index:
    def __init__(self, ledger: Ledger, database: sqlite3.Connection) -> None:
        self._ledger, self._database = ledger, database
        consortium = ledger.consortium
        self._head = first_head(consortium.chain_id, consortium.trail, ledger.writers)
        self._next_block = consortium.first_block
        self.state = State()

    def sync(self) -> State:
        """Bring `state` up to date with the ledger."""
        # Another process of the same member may have stored events already.
        self._replay()
        height = self._ledger.height()
        if height >= self._next_block:
            arrived = self._ledger.events(self._next_block, height)
            with self._database:
                for event in linked(arrived, self.state.count, self._head):
                    self._require_founding(event)
                    self._database.execute(
                        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(event)
                    )
            self._replay()
            self._next_block = height + 1
        return self.state

    def _replay(self) -> None:
        query = "SELECT * FROM events WHERE number > ? ORDER BY number"
        for row in self._database.execute(query, [self.state.count]):
            event = Event(*row)
            self.state.apply(event)
            self._head, self._next_block = event.head, event.block + 1

    def _require_founding(self, event: Event) -> None:
        if event.number == FOUNDING_EVENTS and event.head != self._ledger.consortium.fingerprint:
            raise BrokenTrail(
                "This ledger does not have the consortium's fingerprint.",
                hint="Check that the endpoint is the consortium's.",
            )
