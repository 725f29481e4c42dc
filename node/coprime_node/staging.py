"""Blocks that a job writes before the database knows of them, removed if it never does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from coprime_node.blocks.store import CID_BYTES, Cid, split_cids
from coprime_node.node import Node


@dataclass(frozen=True)
class Staging:
    node: Node
    journal: BinaryIO
    written: list[Cid] = field(default_factory=list)

    def put(self, block: bytes) -> Cid:
        return self.node.store.put(block, self._note)

    def put_blob(self, data: bytes) -> Cid:
        return self.node.store.put_blob(data, self._note)

    def keep(self, subject: bytes) -> None:
        """Call this in the transaction that records the blocks."""
        self.node.claims.add(subject, self.written)

    def _note(self, cid: Cid) -> None:
        # Threads may share it: each of these is one indivisible step.
        self.journal.write(cid)
        self.written.append(cid)


@contextmanager
def staging(node: Node, job: str) -> Iterator[Staging]:
    """Be the one process that does this job, and clear up after the last if it was killed."""
    with node.home.lock(job):
        _clear(node, job)
        path = node.home.path / f"{job}.staged"
        path.touch(mode=0o600)
        try:
            with path.open("wb", buffering=0) as journal:
                yield Staging(node, journal)
        finally:
            _clear(node, job)


def _clear(node: Node, job: str) -> None:
    if (path := node.home.path / f"{job}.staged").exists():
        written = path.read_bytes()
        node.claims.discard(split_cids(written[: len(written) // CID_BYTES * CID_BYTES]))
        path.unlink()
