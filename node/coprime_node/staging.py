"""Blocks that a job writes before the database knows of them, removed if it never does."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

from coprime_node.blocks.store import BLOCKS_IN_FLIGHT, CID_BYTES, Cid, as_blob, name_of, split_cids
from coprime_node.node import Node


class Staging:
    """Blocks are written behind the job's back, a few at a time. Threads may share it."""

    def __init__(self, node: Node, journal: BinaryIO, pool: ThreadPoolExecutor) -> None:
        self.node, self._journal, self._pool = node, journal, pool
        self._written: list[Cid] = []
        self._pending: deque[Future[None]] = deque()
        self._turn = threading.Lock()

    def put(self, block: bytes) -> Cid:
        self._journal.write(cid := name_of(block))
        self._written.append(cid)
        self._pending.append(self._pool.submit(self.node.store.write, cid, block))
        self._wait(2 * BLOCKS_IN_FLIGHT)
        return cid

    def put_blob(self, data: bytes) -> Cid:
        return as_blob(data, self.put)

    def keep(self, subject: bytes) -> None:
        """Call this in the transaction that records the blocks."""
        self._wait(0)
        self.node.store.flush()
        self.node.claims.add(subject, self._written)

    def _wait(self, left: int) -> None:
        with self._turn:
            while len(self._pending) > left:
                self._pending.popleft().result()


@contextmanager
def staging(node: Node, job: str) -> Iterator[Staging]:
    """Be the one process that does this job, and clear up after the last if it was killed."""
    with node.home.lock(job):
        _clear(node, job)
        path = node.home.path / f"{job}.staged"
        path.touch(mode=0o600)
        try:
            with (
                path.open("wb", buffering=0) as journal,
                ThreadPoolExecutor(BLOCKS_IN_FLIGHT) as pool,
            ):
                yield Staging(node, journal, pool)
        finally:
            _clear(node, job)


def _clear(node: Node, job: str) -> None:
    if (path := node.home.path / f"{job}.staged").exists():
        written = path.read_bytes()
        node.claims.discard(split_cids(written[: len(written) // CID_BYTES * CID_BYTES]))
        path.unlink()
