"""Raw blocks of at most 1 MiB, and blobs of any size made from them."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

from coprime_ledger.errors import BadInput, Unavailable
from coprime_node.parallel import in_threads

MAX_BLOCK = 1 << 20
BLOCKS_IN_FLIGHT = 8
CID_BYTES = 32
# CID version 1, raw codec, SHA-256, 32 bytes.
CID_PREFIX = bytes([0x01, 0x55, 0x12, 0x20])

# A blob's root starts with its form: the bytes follow, or the CIDs of the blocks that hold them.
INLINE, LISTED = b"\x01", b"\x02"

Cid = bytes
"""A block's SHA-256 digest. `cid_text` spells it as IPFS does."""


def cid_of(block: bytes) -> Cid:
    return hashlib.sha256(block).digest()


def name_of(block: bytes) -> Cid:
    """The CID of a block that is about to be stored."""
    if len(block) > MAX_BLOCK:
        raise ValueError(f"A block has {len(block)} bytes, but the limit is {MAX_BLOCK}.")
    return cid_of(block)


def as_blob(data: bytes, put: Callable[[bytes], Cid]) -> Cid:
    if len(data) < MAX_BLOCK:
        return put(INLINE + data)
    pieces = (data[start : start + MAX_BLOCK] for start in range(0, len(data), MAX_BLOCK))
    return put(LISTED + b"".join(map(put, pieces)))


def cid_text(cid: Cid) -> str:
    return "b" + base64.b32encode(CID_PREFIX + cid).decode().lower().rstrip("=")


def missing(cid: Cid) -> Unavailable:
    return Unavailable(f"No member within reach has an intact copy of block {cid_text(cid)}.")


def split_cids(joined: bytes) -> list[Cid]:
    if len(joined) % CID_BYTES:
        raise BadInput("A list of CIDs ends in the middle of one.")
    return [joined[start : start + CID_BYTES] for start in range(0, len(joined), CID_BYTES)]


class BlockStore(ABC):
    """One member's blocks. Reading also reaches the other members', and keeps no copy."""

    @abstractmethod
    def has(self, cid: Cid) -> bool:
        """Whether this member holds the block."""

    @abstractmethod
    def remove(self, cid: Cid) -> None:
        """Stop holding a block, if it is held."""

    @abstractmethod
    def write(self, cid: Cid, block: bytes) -> None:
        """Hold a block. Threads can call this side by side."""

    @abstractmethod
    def flush(self) -> None:
        """Make sure that what has been written would survive a power cut."""

    @abstractmethod
    def _local(self, cid: Cid) -> bytes | None:
        """Whatever this member has under the CID."""

    @abstractmethod
    def _copies(self, cid: Cid) -> Iterator[bytes]:
        """Yield whatever is stored under this CID, nearest first."""

    def put(self, block: bytes) -> Cid:
        self.write(cid := name_of(block), block)
        self.flush()
        return cid

    def get(self, cid: Cid) -> bytes:
        for block in self._copies(cid):
            if len(block) <= MAX_BLOCK and cid_of(block) == cid:
                return block
        raise missing(cid)

    def damaged(self, cids: Sequence[Cid]) -> list[Cid]:
        """Those of which this member has no intact copy."""
        copies = zip(cids, in_threads(self._local, cids, BLOCKS_IN_FLIGHT), strict=True)
        return [cid for cid, block in copies if block is None or cid_of(block) != cid]

    def pin(self, cids: Iterable[Cid]) -> None:
        """Hold these blocks."""
        for _ in in_threads(self._pin, cids, BLOCKS_IN_FLIGHT):
            pass
        self.flush()

    def _pin(self, cid: Cid) -> None:
        if not self.has(cid):
            self.write(cid, self.get(cid))

    def put_blob(self, data: bytes) -> Cid:
        return as_blob(data, self.put)

    def get_blob(self, root: Cid, limit: int) -> bytes:
        inline, pieces = self._open_blob(root, limit)
        return inline + b"".join(in_threads(self.get, pieces, BLOCKS_IN_FLIGHT) if pieces else ())

    def pieces(self, root: Cid, limit: int) -> list[Cid]:
        """The blocks of a blob, apart from its root."""
        return self._open_blob(root, limit)[1]

    def _open_blob(self, root: Cid, limit: int) -> tuple[bytes, list[Cid]]:
        block = self.get(root)
        form, rest = block[:1], block[1:]
        if form not in (INLINE, LISTED):
            raise BadInput(f"Block {cid_text(root)} is not a blob that this version can read.")
        inline, pieces = (rest, []) if form == INLINE else (b"", split_cids(rest))
        if len(inline) + len(pieces) * MAX_BLOCK > limit:
            raise BadInput(f"Blob {cid_text(root)} is over the limit of {limit:,} bytes.")
        return inline, pieces
