"""Encoding 8-bit pixels at n=3, beside numpy's `%` and a plain widening copy."""

from timeit import repeat

import numpy as np

from benchmarks.harness import compare
from coprime_rns import Ring


def run():
    pixels, ring = np.random.default_rng(0).integers(0, 256, (4096, 4096), np.uint8), Ring(3)

    def with_numpy():
        return (pixels % 7).astype(np.uint16) << 7 | (pixels % 8) << 4 | pixels % 15

    def timed(work):
        return lambda: min(repeat(work, number=1, repeat=5))

    assert np.array_equal(ring.encode(pixels), with_numpy())
    ours = timed(lambda: ring.encode(pixels))
    copy = compare(ours, timed(lambda: pixels.astype(np.uint16)))
    return compare(ours, timed(with_numpy)) | {"of_a_copy": copy["ratio"]}
