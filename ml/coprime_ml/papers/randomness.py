"""Seven of NIST SP 800-22's tests. Each gives the p-value of one sequence of bits."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, ndtr

Bits = NDArray[np.uint8]

SIGNIFICANCE = 0.01


def frequency(bits: Bits) -> float:
    return math.erfc(abs(_steps(bits).sum()) / math.sqrt(2 * len(bits)))


def block_frequency(bits: Bits, size: int = 256) -> float:
    ones = bits[: len(bits) // size * size].reshape(-1, size).mean(axis=1)
    return float(gammaincc(len(ones) / 2, 2 * size * ((ones - 0.5) ** 2).sum()))


def runs(bits: Bits) -> float:
    n, ones = len(bits), bits.mean()
    if abs(ones - 0.5) >= 2 / math.sqrt(n):
        return 0
    spread, count = 2 * ones * (1 - ones), 1 + np.count_nonzero(np.diff(bits))
    return math.erfc(abs(count - n * spread) / (math.sqrt(2 * n) * spread))


def spectrum(bits: Bits) -> float:
    n = len(bits)
    low = np.count_nonzero(abs(np.fft.rfft(_steps(bits))[: n // 2]) < math.sqrt(n * math.log(20)))
    return math.erfc(abs(low - 0.95 * n / 2) / math.sqrt(n * 0.95 * 0.05 / 2))


def serial(bits: Bits, length: int = 8) -> float:
    long, short = (2**m * (_patterns(bits, m) ** 2).sum() for m in (length, length - 1))
    return float(gammaincc(2 ** (length - 2), len(bits) * (long - short) / 2))


def approximate_entropy(bits: Bits, length: int = 6) -> float:
    short, long = (p @ np.log(p) for p in (_patterns(bits, m) for m in (length, length + 1)))
    return float(gammaincc(2 ** (length - 1), len(bits) * (math.log(2) - short + long)))


def cumulative_sums(bits: Bits) -> float:
    n, furthest = len(bits), abs(_steps(bits).cumsum()).max()
    k, z = 4 * np.arange(-(n // furthest) - 1, n // furthest + 2), furthest / math.sqrt(n)
    return float(1 - (2 * ndtr((k + 1) * z) - ndtr((k - 1) * z) - ndtr((k + 3) * z)).sum())


TESTS = frequency, block_frequency, runs, spectrum, serial, approximate_entropy, cumulative_sums


def passes(sequences: Bits) -> dict[str, int]:
    """How many of the rows pass each test."""
    return {test.__name__: sum(test(bits) >= SIGNIFICANCE for bits in sequences) for test in TESTS}


def passes_needed(sequences: int) -> int:
    """NIST's bound: three standard deviations below what random sequences give."""
    return int(sequences * (1 - SIGNIFICANCE) - 3 * math.sqrt(sequences * SIGNIFICANCE * 0.99))


def _steps(bits: Bits) -> NDArray[np.int64]:
    return 2 * bits.astype(np.int64) - 1


def _patterns(bits: Bits, length: int) -> NDArray[np.float64]:
    """The frequency of each pattern that occurs, with the sequence closed into a ring."""
    counts = np.bincount(sum(np.roll(bits, -at).astype(int) << at for at in range(length)))
    return counts[counts > 0] / len(bits)
