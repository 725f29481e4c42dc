"""Why each block is kept.

Lists of CIDs come from other members, and can name blocks that belong to someone else. So a block
is removed only when the last dataset version, seal or document that claims it lets go.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

from coprime_node.blocks.store import BLOCKS_IN_FLIGHT, BlockStore, Cid
from coprime_node.database import transaction
from coprime_node.parallel import in_threads


class Claims:
    def __init__(
        self, database: sqlite3.Connection, store: BlockStore, turn: AbstractContextManager[object]
    ) -> None:
        self._database, self._store, self._turn = database, store, turn

    def subjects(self) -> dict[bytes, float]:
        """Everything that claims blocks, and when it was last found whole. 0 if it is not."""
        return dict(self._database.execute("SELECT subject, whole FROM claimants"))

    def add(self, subject: bytes, cids: Iterable[Cid]) -> None:
        """Joins the caller's transaction, if there is one."""
        with transaction(self._database):
            self._database.execute("INSERT OR IGNORE INTO claimants VALUES (?, 0)", [subject])
            rows = ((subject, cid) for cid in cids)
            self._database.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?)", rows)

    def claim(self, subject: bytes, cids: Sequence[Cid]) -> None:
        """Like `add`, but waits for a release in progress, which could delete these blocks."""
        with self._turn:
            self.add(subject, cids)

    def hold(self, subject: bytes, cids: Sequence[Cid]) -> None:
        self.claim(subject, cids)
        self._store.pin(cids)

    def hold_blob(self, subject: bytes, root: Cid, limit: int) -> None:
        self.hold(subject, [root, *self._store.pieces(root, limit)])

    def mark_whole(self, subject: bytes) -> None:
        with transaction(self._database):
            query = "UPDATE claimants SET whole = ? WHERE subject = ? AND whole = 0"
            self._database.execute(query, [time.time(), subject])

    def mark_checked(self, subject: bytes) -> None:
        """Move its time on, unless it has been found damaged."""
        with transaction(self._database):
            query = "UPDATE claimants SET whole = ? WHERE subject = ? AND whole > 0"
            self._database.execute(query, [time.time(), subject])

    def after(self, cid: Cid, count: int) -> list[Cid]:
        """The next claimed blocks, in the order of their CIDs."""
        query = "SELECT DISTINCT cid FROM claims WHERE cid > ? ORDER BY cid LIMIT ?"
        return [found for (found,) in self._database.execute(query, [cid, count])]

    def of(self, subject: bytes) -> list[Cid]:
        query = "SELECT cid FROM claims WHERE subject = ?"
        return [cid for (cid,) in self._database.execute(query, [subject])]

    def drop_damaged(self, cids: Sequence[Cid]) -> None:
        """Read these blocks, and leave whatever claims a bad one to fetch or rebuild it."""
        for cid in self._store.damaged(cids):
            with transaction(self._database):
                query = """UPDATE claimants SET whole = 0
                           WHERE subject IN (SELECT subject FROM claims WHERE cid = ?)"""
                self._database.execute(query, [cid])
            self._store.remove(cid)

    def release(self, subject: bytes) -> None:
        with self._turn:
            self.discard(self.of(subject), subject)
            with transaction(self._database):
                for table in "claims", "claimants":
                    self._database.execute(f"DELETE FROM {table} WHERE subject = ?", [subject])

    def discard(self, cids: Iterable[Cid], despite: bytes = b"") -> None:
        """Remove those of these blocks that nothing claims, or only `despite` does."""
        query = "SELECT 1 FROM claims WHERE cid = ? AND subject != ?"
        spare = (
            cid for cid in cids if not self._database.execute(query, [cid, despite]).fetchone()
        )
        list(in_threads(self._store.remove, spare, BLOCKS_IN_FLIGHT))
