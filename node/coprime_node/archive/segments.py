"""A stream of ciphertext, cut into padded segments and Reed-Solomon coded k-of-n."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pyeclib.ec_iface import ECDriver

from coprime_ledger.errors import Unavailable
from coprime_node.blocks.store import MAX_BLOCK, BlockStore, Cid
from coprime_node.parallel import in_threads

# The coder puts a header of 80 bytes on each share.
SHARE_BYTES = MAX_BLOCK - 128
PADDING_BYTES = 1 << 16
SEGMENTS_IN_FLIGHT = 6


class Extent(NamedTuple):
    """Where a file's ciphertext starts. It runs on through the segments that follow."""

    segment: int
    offset: int
    length: int


def _coder(threshold: int, holders: int) -> ECDriver:
    return ECDriver(k=threshold, m=holders - threshold, ec_type="isa_l_rs_cauchy")


class SegmentWriter:
    """Appends segments, and each holder's share of them to that holder's list in `shares`."""

    def __init__(
        self, put: Callable[[bytes], Cid], threshold: int, shares: Sequence[Sequence[Cid]]
    ) -> None:
        self._put, self._coder = put, _coder(threshold, len(shares))
        self._size = threshold * SHARE_BYTES
        self._pending = bytearray()
        self.shares = [list(held) for held in shares]

    def write(self, ciphertext: bytes) -> Extent:
        extent = Extent(len(self.shares[0]), len(self._pending), len(ciphertext))
        rest = memoryview(ciphertext)
        while len(rest) >= (room := self._size - len(self._pending)):
            self._pending += rest[:room]
            rest = rest[room:]
            self._flush()
        self._pending += rest
        return extent

    def close(self) -> None:
        """Pad the last segment with random bytes, which no one can tell from ciphertext."""
        if length := len(self._pending):
            self._pending += os.urandom(min(-length % PADDING_BYTES, self._size - length))
            self._flush()

    def _flush(self) -> None:
        for held, share in zip(self.shares, self._coder.encode(bytes(self._pending)), strict=True):
            held.append(self._put(share))
        self._pending.clear()


class SegmentReader:
    """Reads from any `threshold` holders, with a few segments on their way at a time."""

    def __init__(
        self, store: BlockStore, threshold: int, shares: Sequence[Sequence[Cid]], names: list[str]
    ) -> None:
        self._store, self._threshold = store, threshold
        self._coder = _coder(threshold, len(shares))
        self._holders = list(zip(names, shares, strict=True))
        self._failed: set[str] = set()

    def read(self, extents: Sequence[Extent]) -> Iterator[bytes]:
        """The extents must be in order."""
        size = self._threshold * SHARE_BYTES
        spans = [
            range(first, first - (-(offset + length) // size)) for first, offset, length in extents
        ]
        wanted = dict.fromkeys(number for span in spans for number in span)
        gathered = in_threads(self._gather, wanted, SEGMENTS_IN_FLIGHT)
        current, segment = -1, b""
        for span, (_, offset, length) in zip(spans, extents, strict=True):
            pieces = []
            for number in span:
                if number != current:
                    current, segment = number, self._coder.decode(next(gathered))
                pieces.append(memoryview(segment)[offset : offset + length])
                offset, length = 0, length - len(pieces[-1])
            yield b"".join(pieces)

    def _gather(self, number: int) -> list[bytes]:
        found, lost = [], []
        # Asking an absent holder can be slow, so one that has failed is asked last.
        for name, held in sorted(self._holders, key=lambda holder: holder[0] in self._failed):
            try:
                found.append(self._store.get(held[number]))
            except Unavailable:
                lost.append(name)
                self._failed.add(name)
            if len(found) == self._threshold:
                return found
        raise Unavailable(
            f"A segment needs {self._threshold} shares, but those of {', '.join(lost)} are "
            "missing or damaged.",
            hint="Bring one of those holders back.",
        )
