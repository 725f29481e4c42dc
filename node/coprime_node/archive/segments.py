"""A stream of ciphertext, cut into padded segments that are each coded k-of-n."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from coprime_ledger.errors import BadInput, Unavailable
from coprime_node.archive import coding
from coprime_node.blocks.store import MAX_BLOCK, BlockStore, Cid, cid_of
from coprime_node.parallel import in_threads

SHARE_BYTES = MAX_BLOCK
PADDING_BYTES = 1 << 15
"""Every share is a multiple of this."""
SEGMENTS_IN_FLIGHT = 6


class Extent(NamedTuple):
    """Where a file's ciphertext starts. It runs on through the segments that follow."""

    segment: int
    offset: int
    length: int

    def pieces(self, threshold: int) -> Iterator[tuple[int, slice]]:
        """Each segment that it is in, and its place there."""
        size, (number, start, left) = threshold * SHARE_BYTES, self
        while left > 0:
            yield number, slice(start, end := min(start + left, size))
            number, start, left = number + 1, 0, left - (end - start)


class SegmentReader:
    """Reads from any `threshold` holders, with a few segments on their way at a time."""

    def __init__(
        self, store: BlockStore, threshold: int, shares: Sequence[Sequence[Cid]], names: list[str]
    ) -> None:
        self._store, self._threshold, self._names = store, threshold, names
        self.shares = shares
        self._failed: set[int] = set()

    def read(self, extents: Sequence[Extent]) -> Iterator[bytes]:
        """The extents must be in order, and must not overlap."""
        size, end = self._threshold * SHARE_BYTES, 0
        for number, offset, length in extents:
            start = number * size + offset
            if not (0 <= offset < size and end <= start < start + length):
                raise BadInput("Two files overlap in the archive, or one has no place in it.")
            end = start + length
        if end > len(self.shares[0]) * size:
            raise BadInput("A file lies beyond the end of the archive.")
        wanted = dict.fromkeys(n for e in extents for n, _ in e.pieces(self._threshold))
        segments, current, segment = self.segments(wanted), -1, b""
        for extent in extents:
            parts = []
            for number, place in extent.pieces(self._threshold):
                if number != current:
                    current, segment = number, next(segments)
                parts.append(memoryview(segment)[place])
            yield b"".join(parts)

    def segments(self, numbers: Iterable[int]) -> Iterator[bytes]:
        for shares in in_threads(self._gather, numbers, SEGMENTS_IN_FLIGHT):
            yield coding.decode(shares, self._threshold, len(self.shares))

    def rebuild(self, seat: int, numbers: Sequence[int]) -> Iterator[bytes]:
        """One holder's shares of these segments, from the other holders'. It needs no key."""
        self._failed.add(seat)
        for number, segment in zip(numbers, self.segments(numbers), strict=True):
            share = coding.encode(segment, self._threshold, len(self.shares))[seat]
            if cid_of(share) != self.shares[seat][number]:
                raise BadInput(f"The owner's shares of segment {number} do not belong together.")
            yield share

    def _gather(self, number: int) -> dict[int, bytes]:
        found, lost = {}, []
        # Asking an absent holder can be slow, so one that has failed is asked last.
        for seat in sorted(range(len(self.shares)), key=self._failed.__contains__):
            try:
                found[seat] = self._store.get(self.shares[seat][number])
            except Unavailable:
                lost.append(seat)
                self._failed.add(seat)
            if len(found) == self._threshold:
                return found
        raise Unavailable(
            f"A segment needs {self._threshold} shares, but those of "
            f"{', '.join(self._names[seat] for seat in sorted(lost))} are missing or damaged.",
            hint="Bring one of those holders back.",
        )


class SegmentWriter:
    """Appends segments, and each holder's share of them to that holder's list in `shares`."""

    def __init__(
        self, put: Callable[[bytes], Cid], threshold: int, shares: Sequence[Sequence[Cid]]
    ) -> None:
        self._put, self._threshold = put, threshold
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
            self._pending += os.urandom(-length % (self._threshold * PADDING_BYTES))
            self._flush()

    def overwrite(self, reader: SegmentReader, dead: set[Extent], live: Iterable[Extent]) -> None:
        """Put random bytes where these files were. No other file moves."""
        holes = defaultdict(list)
        for number, place in (piece for e in dead for piece in e.pieces(self._threshold)):
            holes[number].append(place)
        used = {number for e in live for number, _ in e.pieces(self._threshold)} if dead else set()
        for number in holes.keys() - used:
            self._code(number, os.urandom(self._threshold * PADDING_BYTES))
        kept = sorted(holes.keys() & used)
        for number, segment in zip(kept, map(bytearray, reader.segments(kept)), strict=True):
            for place in holes[number]:
                segment[place] = os.urandom(place.stop - place.start)
            self._code(number, bytes(segment))

    def _flush(self) -> None:
        self._code(len(self.shares[0]), bytes(self._pending))
        self._pending.clear()

    def _code(self, number: int, segment: bytes) -> None:
        shares = coding.encode(segment, self._threshold, len(self.shares))
        for held, share in zip(self.shares, shares, strict=True):
            held[number : number + 1] = [self._put(share)]
