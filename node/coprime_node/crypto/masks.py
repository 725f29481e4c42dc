"""The one masking primitive: an AES-CTR keystream, reduced into the ring."""

from collections.abc import Callable, Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from coprime_ml.statistics import RING
from coprime_node.crypto.envelopes import agree
from coprime_node.crypto.tags import Tag
from coprime_rns import CHANNELS, Residues

# The keystream is made in pieces that are still in the CPU's cache when they are reduced.
WORDS_PER_PIECE = 1 << 15
ZEROS = memoryview(bytes(8 * WORDS_PER_PIECE))


def add_mask(residues: Residues, key: bytes, block: int = 0, *, negate: bool = False) -> None:
    """Add F(key) in place. Each channel of each block has a keystream of its own.

    A value draws 64 bits, so its distance from uniform is below 2^-47.
    """
    flat = residues.reshape(CHANNELS, -1, copy=False)
    words = np.empty(WORDS_PER_PIECE, "<u8")
    for channel in range(CHANNELS):
        counter = channel.to_bytes(1) + block.to_bytes(7) + bytes(8)
        keystream = Cipher(algorithms.AES256(key), modes.CTR(counter)).encryptor()
        for start in range(0, flat.shape[1], WORDS_PER_PIECE):
            piece = flat[:, start : start + WORDS_PER_PIECE]
            count = piece.shape[1]
            keystream.update_into(ZEROS[: 8 * count], words.data.cast("B"))
            RING.add(piece, channel, words[:count], negate=negate)


def zero_sum_mask(
    seat: int, secret: bytes, keys: Mapping[int, X25519PublicKey], round_: bytes
) -> Callable[[Residues, int], None]:
    """Masks a block of a reply, so that only the sum of every seat's replies means anything."""
    pairs = {
        other: agree(secret, key, Tag.PAIR_MASK.context(round_, *sorted((seat, other))))
        for other, key in keys.items()
        if other != seat
    }

    def mask(residues: Residues, block: int) -> None:
        for other, key in pairs.items():
            add_mask(residues, key, block, negate=other < seat)

    return mask
