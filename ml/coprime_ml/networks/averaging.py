"""The weighted mean of hospitals' models, as a sum of integers."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coprime_ml.rounds import Arrays
from coprime_ml.statistics import RING

STEP = 2.0**-24
"""Rounding to integers moves the mean by no more than half of this, with any number of parties."""

# Conversion makes several passes, and this many values stay in the cache between them.
TILE = 1 << 15


def encode(before: Arrays, after: Arrays, share: float, parties: int, out: NDArray[Any]) -> None:
    """Write a hospital's share of its change to each value. `out` has one integer for each."""
    gain, scratch = share * parties / STEP, np.empty(TILE)
    for name, span in _spans(before):
        old, new, integers = before[name].ravel(), after[name].ravel(), out[span]
        if mean := _mean_beside(name, before):
            new = new + np.subtract(after[mean], before[mean], dtype=np.float64).ravel() ** 2
        for at in range(0, len(old), TILE):
            tile = slice(at, at + TILE)
            change = scratch[: len(old[tile])]
            np.subtract(new[tile], old[tile], out=change, dtype=np.float64)
            change *= gain
            require_room(change, parties, f"The change to {name}")
            np.rint(change, out=integers[tile], casting="unsafe")


def decode(before: Arrays, total: NDArray[np.int64], parties: int) -> Arrays:
    """Apply the summed changes. A counter stays an integer, and moves by the mean of its steps."""
    spans, after, unit = dict(_spans(before)), {}, STEP / parties
    for name, span in spans.items():
        old, changes = before[name].ravel(), total[span]
        if mean := _mean_beside(name, before):
            new = np.maximum(old + changes * unit - (total[spans[mean]] * unit) ** 2, 0)
        elif old.dtype.kind != "f":
            new = np.rint(old + changes * unit)
        else:
            new = np.empty_like(old)
            for at in range(0, len(old), TILE):
                tile = slice(at, at + TILE)
                np.add(old[tile], changes[tile] * unit, out=new[tile], casting="same_kind")
        after[name] = new.astype(old.dtype, copy=False).reshape(before[name].shape)
    return after


def require_room(values: NDArray[Any], parties: int, what: str) -> None:
    """Refuse values that could wrap around the ring if every party sent as much."""
    largest = max(float(values.max()), -float(values.min()))
    if not isfinite(largest):
        raise OverflowError(f"{what} is not finite: training diverged. Try a lower learning rate.")
    if largest > RING.capacity // parties:
        raise OverflowError(f"{what} is too large for a secure sum among {parties} parties.")


def _spans(arrays: Arrays) -> Iterator[tuple[str, slice]]:
    """By name, because storing a state does not keep its order."""
    start = 0
    for name in sorted(arrays):
        yield name, slice(start, start := start + arrays[name].size)


def _mean_beside(name: str, arrays: Arrays) -> str:
    """For a BatchNorm's variance, the name of its mean.

    The variance of pooled data is the mean of the hospitals' variances plus the variance of their
    means. So each adds the square of its mean's change, and the square of the total comes off.
    """
    mean = name.removesuffix("running_var") + "running_mean"
    return mean if mean in arrays else ""
