"""Replicated secret sharing of rows, in which one public ciphertext and three keys are the shares.

C = X - F(k0) - F(k1) - F(k2). The shares are F(k0) + C, F(k1) and F(k2), and the custodian in seat
i holds shares i and i + 1.
"""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from coprime_ledger.errors import BadInput
from coprime_ledger.terms import CUSTODIANS
from coprime_ml.statistics import RING
from coprime_node.blocks.store import MAX_BLOCK
from coprime_node.crypto.masks import add_mask
from coprime_rns import CHANNELS, Integers, Residues

BITS_PER_VALUE = RING.bits
ROWS_PER_PADDING = 128

Encoder = Callable[[Integers, Sequence[bytes], int], Residues]
"""Encodes a block of rows, and subtracts the masks that the keys give for that block's number."""


def padded(rows: int) -> int:
    return -(-rows // ROWS_PER_PADDING) * ROWS_PER_PADDING


def block_shapes(rows: int, width: int) -> list[tuple[int, int]]:
    """Cut a matrix into the largest runs of rows that fit a block."""
    step = 8 * MAX_BLOCK // (BITS_PER_VALUE * width)
    return [(min(step, rows - start), width) for start in range(0, rows, step)]


def shares_of(seat: int) -> tuple[int, int]:
    return seat, (seat + 1) % CUSTODIANS


def needs_blocks(seat: int) -> bool:
    return 0 in shares_of(seat)


def in_software(block: Integers, keys: Sequence[bytes], number: int) -> Residues:
    residues = RING.from_signed(block)
    for key in keys:
        add_mask(residues, key, number, negate=True)
    return residues


def seal(rows: Integers, keys: Sequence[bytes], encoder: Encoder = in_software) -> Iterator[bytes]:
    """Pad the rows with zeros, and yield the blocks of C."""
    start = 0
    for number, shape in enumerate(block_shapes(padded(len(rows)), rows.shape[1])):
        block = rows[start : start + shape[0]]
        start += shape[0]
        if len(block) < shape[0]:
            block = np.pad(block, ((0, shape[0] - len(block)), (0, 0)))
        yield pack(encoder(block, keys, number))


def shares(
    seat: int, keys: Sequence[bytes], rows: int, width: int, blocks: Iterator[bytes]
) -> Iterator[tuple[Residues, Residues]]:
    """Yield a custodian's two shares, a block at a time. `blocks` is read only if C is needed."""
    for number, shape in enumerate(block_shapes(rows, width)):
        first, second = (
            unpack(next(blocks), shape) if share == 0 else np.zeros((CHANNELS, *shape), np.uint32)
            for share in shares_of(seat)
        )
        add_mask(first, keys[0], number)
        add_mask(second, keys[1], number)
        yield first, second


def pack(residues: Residues) -> bytes:
    """49 bits a value: the low 16 bits of each channel, then the third channel's top bits."""
    return residues.astype("<u2").tobytes() + np.packbits(residues[2] > 0xFFFF).tobytes()


def unpack(data: bytes, shape: tuple[int, ...]) -> Residues:
    count = prod(shape)
    if len(data) != (expected := -(-BITS_PER_VALUE * count // 8)):
        raise BadInput(f"Packed residues have {len(data):,} bytes where {expected:,} are due.")
    residues = np.frombuffer(data, "<u2", CHANNELS * count).astype(np.uint32).reshape(CHANNELS, -1)
    top = np.unpackbits(np.frombuffer(data, np.uint8, offset=2 * CHANNELS * count), count=count)
    residues[2] |= np.left_shift(top, 16, dtype=np.uint32)
    return residues.reshape(CHANNELS, *shape)
