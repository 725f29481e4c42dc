"""Blocks that a job writes before the database knows of them, removed if it never does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from coprime_node.blocks.store import CID_BYTES, Cid, split_cids
from coprime_node.node import Node


@dataclass(frozen=True)
class Staging:
    node: Node
    token: bytes
    journal: BinaryIO

    def put(self, block: bytes) -> Cid:
        """Only for fresh ciphertext, which nothing else can refer to."""
        return self.node.store.put(block, before=self.journal.write)

    def keep(self) -> None:
        """Call this in the transaction that records the blocks."""
        self.node.database.execute("INSERT INTO kept VALUES (?)", [self.token])


@contextmanager
def staging(node: Node, job: str) -> Iterator[Staging]:
    """Be the one process that does this job, and clear up after the last if it was killed."""
    with node.home.lock(job):
        _clear(node, job)
        path, token = node.home.path / f"{job}.staged", os.urandom(CID_BYTES)
        path.touch(mode=0o600)
        try:
            with path.open("wb", buffering=0) as journal:
                journal.write(token)
                yield Staging(node, token, journal)
        finally:
            _clear(node, job)


def _clear(node: Node, job: str) -> None:
    if (path := node.home.path / f"{job}.staged").exists():
        written = path.read_bytes()
        token, *blocks = split_cids(written[: len(written) // CID_BYTES * CID_BYTES]) or [b""]
        if not node.database.execute("SELECT 1 FROM kept WHERE token = ?", [token]).fetchone():
            for block in blocks:
                node.store.remove(block)
        path.unlink()
