"""Encoding and decoding 8-bit pixels at n=3, beside numpy's `%` and plain copies."""

from timeit import repeat

import numpy as np

from benchmarks.harness import compare
from coprime_rns import Ring

# The CryptoDL paper encodes 576,000 patches of 64 × 64 pixels.
PATCHES, BATCH = 576_000, 9_600


def timed(work):
    return lambda: min(repeat(work, number=1, repeat=5))


def run():
    random, ring = np.random.default_rng(0), Ring(3)
    pixels = random.integers(0, 256, (4096, 4096), np.uint8)
    words = ring.encode(pixels)

    def encode_with_numpy():
        return (pixels % 7).astype(np.uint16) << 7 | (pixels % 8) << 4 | pixels % 15

    def decode_with_numpy():
        # The Chinese remainder theorem, in the narrowest type that holds its sum.
        return ((120 * (words >> 7) + 105 * (words >> 4 & 7) + 616 * (words & 15)) % 840).astype(
            "B"
        )

    def beside(ours, with_numpy, source):
        """A copy reads as much as it writes. A cast reads and writes just what we do."""
        result = ours()
        assert np.array_equal(result, with_numpy())
        peers = {
            "numpy": with_numpy,
            "copy": result.copy,
            "cast": lambda: source.astype(result.dtype),
        }
        return {name: compare(timed(ours), timed(peer)) for name, peer in peers.items()}

    # One batch, larger than the cache, stands for each in turn: all would take 2.4 GB.
    batch = random.integers(0, 256, (BATCH, 64, 64), np.uint8)
    patches = min(repeat(lambda: ring.encode(batch), number=PATCHES // BATCH, repeat=3))
    ways = {
        "encode": beside(lambda: ring.encode(pixels), encode_with_numpy, pixels),
        "decode": beside(lambda: ring.decode(words, np.uint8), decode_with_numpy, words),
    }
    least = min(way["numpy"]["ratio"] for way in ways.values())
    return {"ratio": least, **ways, "patches_seconds": round(patches, 3)}
