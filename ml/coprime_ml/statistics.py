"""The entries of XᵀX that a study opens, from plaintext rows or from replicated shares."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from coprime_ml.facts import Facts
from coprime_ml.rows import LABEL_SCALE, SCALE, Examples
from coprime_rns import CHANNELS, Residues, Ring

RING = Ring(16)

OPENED_MULTIPLE = 2
"""The custodians' terms add up to this multiple of XᵀX, and the noise is scaled to match."""

# a < 2^17 and a + 2e < 2^19, so 2^15 rows stay under 2^51. Adding the transpose doubles that,
# which is still below float64's exact limit of 2^53.
ROWS_PER_REDUCTION = 1 << 15

# One Gaussian draw in 10^56 lies further out than this many standard deviations.
NOISE_HEADROOM = 16

CLEAR_MOMENTS = 0.03


@dataclass(frozen=True)
class Layout:
    """Which blocks of XᵀX are opened: class counts, class sums and, if chosen, second moments."""

    dimension: int
    classes: int
    moments: bool
    private: bool = False
    """Whether the blocks are weighted for noise. See `gains`."""

    @classmethod
    def default(cls, facts: Facts) -> Self:
        spec = facts.spec
        return cls(spec.dimension, len(spec.classes), opens_moments(facts), bool(facts.rho))

    @property
    def width(self) -> int:
        return self.dimension + self.classes

    @property
    def size(self) -> int:
        triangle = self.dimension * (self.dimension + 1) // 2 if self.moments else 0
        return self.classes * (1 + self.dimension) + triangle

    @property
    def gains(self) -> tuple[int, int, int]:
        """What the counts, the sums and the moments off the diagonal are multiplied by when opened.

        All entries get the same noise, and beside the moments the labels' blocks would drown in
        it. An entry off the diagonal stands for two of the matrix, so doubling it adds only √2
        to the sensitivity. No entry grows past SCALE² a patient.
        """
        return (4, 4, 2) if self.private and self.moments else (1, 1, 1)

    @property
    def squared_sensitivity(self) -> int:
        """The squared length of the most that one patient can add to the opened integers.

        A patient's feature rows have a Frobenius norm of at most SCALE, and their label rows of at
        most LABEL_SCALE. Each block is a product of two of those.
        """
        counts, sums, moments = self.gains
        squares = (counts * LABEL_SCALE**2) ** 2 + (sums * LABEL_SCALE * SCALE) ** 2
        return OPENED_MULTIPLE**2 * (squares + self.moments * max(moments**2 // 2, 1) * SCALE**4)

    def entries(self, last_rows: NDArray[Any]) -> NDArray[Any]:
        """List the opened entries of a symmetric matrix, given at least its rows for the labels."""
        labels = last_rows[-self.classes :]
        counts, sums, moments = self.gains
        blocks = [
            counts * labels[:, self.dimension :].diagonal(),
            sums * labels[:, : self.dimension].ravel(),
        ]
        if self.moments:
            row, column = np.triu_indices(self.dimension)
            blocks.append(np.where(row == column, 1, moments) * last_rows[row, column])
        return np.concatenate(blocks)


@dataclass(frozen=True, eq=False)
class Statistics:
    """The opened entries, in the units of the fixed-point rows."""

    layout: Layout
    entries: NDArray[Any]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Statistics)
            and self.layout == other.layout
            and np.array_equal(self.entries, other.entries)
        )

    @classmethod
    def of_rows(cls, examples: Examples, layout: Layout | None = None) -> Self:
        """The integers that a blind study of these examples must open, before any noise."""
        statistics = cls._of(examples, examples.rows().astype(np.float64), layout)
        return cls(statistics.layout, statistics.entries.astype(np.int64))

    @classmethod
    def of_floats(cls, examples: Examples) -> Self:
        """The same statistics with no rounding to fixed point."""
        labels = np.eye(len(examples.spec.classes))[examples.labels]
        rows = np.hstack([SCALE * examples.sealed().astype(np.float64), LABEL_SCALE * labels])
        return cls._of(examples, rows * examples.weights()[:, None])

    @classmethod
    def _of(
        cls, examples: Examples, rows: NDArray[np.float64], layout: Layout | None = None
    ) -> Self:
        layout = layout or Layout(examples.features.shape[1], len(examples.spec.classes), True)
        wanted = rows if layout.moments else rows[:, layout.dimension :]
        return cls(layout, layout.entries(wanted.T @ rows))

    @classmethod
    def open(cls, layout: Layout, terms: Iterable[Residues]) -> Self:
        """Add up the custodians' terms."""
        return cls(layout, RING.to_signed(RING.total(*terms)) // OPENED_MULTIPLE)

    @property
    def counts(self) -> NDArray[np.float64]:
        """Patients in each class."""
        return np.asarray(
            self.entries[: self.layout.classes] / LABEL_SCALE**2 / self.layout.gains[0]
        )

    @property
    def sums(self) -> NDArray[np.float64]:
        """Each class's sum of its patients' mean features."""
        classes, dimension = self.layout.classes, self.layout.dimension
        sums = self.entries[classes : classes * (1 + dimension)]
        return np.asarray(
            sums.reshape(classes, dimension) / (SCALE * LABEL_SCALE * self.layout.gains[1])
        )

    @property
    def moments(self) -> NDArray[np.float64]:
        """The features' second moments about zero."""
        dimension = self.layout.dimension
        upper = np.zeros((dimension, dimension))
        upper[np.triu_indices(dimension)] = self.entries[self.layout.classes * (1 + dimension) :]
        beside = np.triu(upper, 1) / self.layout.gains[2]
        return (beside + beside.T + np.diag(upper.diagonal())) / SCALE**2


def opens_moments(facts: Facts) -> bool:
    """Whether a blind study should open second moments. Where they drown, they only cost ρ."""
    if facts.rho and facts.spec.averaged:
        return False
    # Without a centre, what varies is about an eighth of the moments.
    return facts.blur * (1 if facts.spec.centre else 8) <= CLEAR_MOMENTS


def require_capacity(patients: int, noise: float = 0, bound: int = SCALE) -> None:
    """Refuse a sum that might wrap around. One patient adds at most `bound` squared to an entry."""
    room = RING.capacity - int(NOISE_HEADROOM * noise)
    if OPENED_MULTIPLE * patients * bound**2 > room:
        raise OverflowError(
            f"The study has up to {patients:,} patients, but with its noise the ring has room for "
            f"{max(room, 0) // (OPENED_MULTIPLE * bound**2):,}."
        )


def custodian_term(layout: Layout, shares: Iterable[tuple[Residues, Residues]]) -> Residues:
    """Return the opened entries of A + Aᵀ, where A = aᵀ(a + 2e) over all blocks of shares (a, e).

    A itself must stay here: its antisymmetric part would leak X. Memory does not grow with the
    number of rows, and each product is one exact float64 matrix multiplication.
    """
    moduli = np.array(RING.moduli, np.float64)[:, None, None]
    labels = slice(layout.dimension, None)
    total = np.zeros((CHANNELS, layout.width if layout.moments else layout.classes, layout.width))

    def accumulate(plane: NDArray[np.float64], first: Residues, second: Residues) -> None:
        a, b = first.astype(np.float64), np.add(first, 2 * second, dtype=np.float64)
        plane += a.T @ b if layout.moments else a[:, labels].T @ b + b[:, labels].T @ a

    # The channels multiply side by side while the next block is unmasked. BLAS's own threads
    # would spin idle between blocks, and double the CPU time for nothing.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(CHANNELS) as pool:
        running: Iterable[None] = ()
        unreduced = 0
        for first, second in _at_most(ROWS_PER_REDUCTION, shares):
            list(running)
            if (unreduced := unreduced + first.shape[1]) > ROWS_PER_REDUCTION:
                total %= moduli
                unreduced = first.shape[1]
            running = pool.map(accumulate, total, first, second)
        list(running)
    if layout.moments:
        total = total + total.transpose(0, 2, 1)
    entries = np.array([layout.entries(plane) for plane in total % moduli])
    return np.array(entries % moduli[:, 0], np.uint32)


def _at_most(
    rows: int, shares: Iterable[tuple[Residues, Residues]]
) -> Iterable[tuple[Residues, Residues]]:
    for first, second in shares:
        for start in range(0, first.shape[1], rows):
            yield first[:, start : start + rows], second[:, start : start + rows]
