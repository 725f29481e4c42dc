"""Fixed-point sums in which no patient's part is longer than `UNIT`.

The privacy guarantee rests on that bound, so it is checked on the integers. The clipping before
the check holds for any finite input: a refusal that depended on the data would itself leak.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from coprime_ml.facts import Facts
from coprime_ml.privacy import party_scale
from coprime_ml.rounds import Arrays
from coprime_ml.rows import SCALE, require_bound
from coprime_ml.statistics import NOISE_HEADROOM, RING

UNIT = SCALE**2

Reals = NDArray[np.floating]

MAX_STATE = 1e6
"""No honest state comes near this, and below it no product overflows."""
NUMBERS_AT_ONCE = 1 << 17


def scale(facts: Facts, rho: int, vectors: int = 1) -> int:
    """One party's noise in a round that takes `rho`, if a patient adds to this many such sums."""
    return party_scale(vectors * UNIT**2, rho, facts.parties) if facts.rho else 0


def clipped(left: Reals, right: Reals, patients: NDArray[np.intp]) -> NDArray[np.int64]:
    """Add up each patient's mean outer product of their rows, cut to length one if it is longer."""
    total = np.zeros(left.shape[1] * right.shape[1], np.int64)
    for images in _alike(patients, max(NUMBERS_AT_ONCE // len(total), 1)):
        means = left[images].astype(np.float64).swapaxes(1, 2) / images.shape[1]
        outer = np.multiply if images.shape[1] == 1 else np.matmul
        parts = outer(means, right[images].astype(np.float64)).reshape(len(images), -1)
        whole = _fixed(parts, np.arange(len(parts)), UNIT, np.ones(1))
        total += whole.sum(axis=0)
    return total


def product(left: Reals, right: Reals, patients: NDArray[np.intp]) -> NDArray[np.int64]:
    """The same sum for rows of length one, by bounding each factor. It is one matrix product."""
    weights = 1 / np.sqrt(np.bincount(patients)[patients])
    first, second = (_fixed(x.astype(np.float64), patients, SCALE, weights) for x in (left, right))
    # With room in the ring, every partial sum is below 2^53 and so exact.
    return (first.T.astype(np.float64) @ second.astype(np.float64)).astype(np.int64).ravel()


def require_room(patients: NDArray[np.intp], parties: int, noise: int) -> None:
    """Each party keeps to its part of the ring, so that the total cannot wrap around."""
    room = max(RING.capacity // parties - NOISE_HEADROOM * noise, 0) // UNIT
    if (count := len(np.unique(patients))) > room:
        raise OverflowError(
            f"This hospital has {count:,} patients in the study, but with {parties} parties and "
            f"their noise the ring has room for {room:,} each."
        )


def require_state(state: Arrays, like: Arrays) -> None:
    if state.keys() != like.keys():
        raise ValueError(f"The study's state must hold {', '.join(like)}, and nothing else.")
    for name, array in state.items():
        shape, kind = like[name].shape, like[name].dtype
        if (array.shape, array.dtype) != (shape, kind):
            raise ValueError(f"The state's {name} must be {kind} of shape {shape}.")
        if not (np.abs(array) <= MAX_STATE).all():
            raise ValueError(f"The state's {name} must be finite, and within ±{MAX_STATE:,.0f}.")


def require_round(round_: int, rounds: int) -> None:
    if not 1 <= round_ <= rounds:
        raise ValueError(f"The study has {rounds} rounds, so there is no round {round_}.")


def _fixed(
    rows: NDArray[np.float64], patients: NDArray[np.intp], length: int, weights: Reals
) -> NDArray[np.int64]:
    squares = np.bincount(patients, np.einsum("ij,ij->i", rows, rows) * weights**2)[patients]
    if not math.isfinite(squares.sum()):
        raise ValueError("Feature vectors must be finite.")
    # Everything rounds towards zero. The last factor absorbs the rounding error of the length.
    rows *= (weights * length / np.sqrt(squares.clip(1)) * (1 - 1e-9))[:, None]
    whole = rows.astype(np.int64)
    require_bound(whole, patients, length)
    return whole


def _alike(patients: NDArray[np.intp], most: int) -> Iterator[NDArray[np.intp]]:
    """Batches of patients who have equally many images, as a row of image numbers for each."""
    order = np.argsort(patients, kind="stable")
    sizes = np.bincount(patients)[patients[order]]
    for size in np.unique(sizes):
        group = order[sizes == size].reshape(-1, size)
        yield from np.array_split(group, -(-len(group) // most))
