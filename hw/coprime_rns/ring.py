"""The residue number system with moduli {2^n - 1, 2^n, 2^(n+1) - 1}."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from math import prod
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Integers = NDArray[np.integer[Any]]
Residues = NDArray[np.uint32]
"""One plane per channel, on the first axis."""

CHANNELS = 3
# A word has 3n + 1 bits, and must fit a signed 64-bit integer.
MAX_N = 20


@dataclass(frozen=True)
class Ring:
    """The integers modulo `size`, held as three small residues.

    This is an encoding. It has no key and hides nothing.
    """

    n: int

    def __post_init__(self) -> None:
        if not 2 <= self.n <= MAX_N:
            raise ValueError(f"n must be from 2 to {MAX_N}, not {self.n}.")

    @property
    def moduli(self) -> tuple[int, int, int]:
        return (1 << self.n) - 1, 1 << self.n, (2 << self.n) - 1

    @property
    def size(self) -> int:
        return prod(self.moduli)

    @property
    def capacity(self) -> int:
        """The largest magnitude that a signed value can have."""
        return self.size // 2 - 1

    @property
    def bits(self) -> int:
        """The width of a word."""
        return 3 * self.n + 1

    @property
    def _word_type(self) -> np.dtype[Any]:
        return np.min_scalar_type((1 << self.bits) - 1)

    def encode(self, values: Integers) -> Integers:
        """Turn values in [0, size) into words: the three residues, the first in the high bits."""
        _require_within(values, 0, self.size - 1)
        return self.reduce(values)

    def reduce(self, values: Integers) -> Integers:
        """Encode non-negative values of any size modulo `size`, exactly as the RTL does."""
        _require_within(values, 0, (1 << 64) - 1)
        words = np.empty(values.shape, self._word_type)
        native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        _kernels().encoder(self.n, 8 * values.itemsize)(native.reshape(-1), words.reshape(-1))
        return words

    def decode(self, words: Integers, dtype: DTypeLike = np.int64) -> Integers:
        """Invert `encode`, by mixed-radix conversion, into values that must fit `dtype`."""
        _require_within(words, 0, int(np.iinfo(self._word_type).max))
        values = np.empty(words.shape, dtype)
        largest = int(np.iinfo(values.dtype).max)
        native = np.ascontiguousarray(words, self._word_type)
        if _kernels().decoder(self.n, largest.bit_length())(native.reshape(-1), values.reshape(-1)):
            # The loop only knows that something is wrong. These say what.
            _require_within(self.combine(self.split(words)), 0, largest)
        return values

    def split(self, words: Integers) -> Residues:
        """Separate words into their channels."""
        n = self.n
        fields = words >> 2 * n + 1, (words >> n + 1) & self.moduli[0], words & self.moduli[2]
        self._require_residues(fields)
        return np.array(fields, np.uint32)

    def join(self, residues: Integers) -> Integers:
        """Invert `split`."""
        self._require_residues(residues)
        first, second, third = residues.astype(self._word_type)
        return np.asarray(first << 2 * self.n + 1 | second << self.n + 1 | third)

    def combine(self, residues: Residues) -> NDArray[np.int64]:
        """The values in [0, size) with these residues, by the Chinese remainder theorem."""
        total = np.zeros(residues.shape[1:], np.int64)
        for plane, modulus in zip(residues, self.moduli, strict=True):
            others = self.size // modulus
            total += plane.astype(np.int64) * pow(others, -1, modulus) % modulus * others
        return total % self.size

    def require_signed(self, values: Integers) -> None:
        _require_within(values, -self.capacity, self.capacity)

    def from_signed(self, values: Integers) -> Residues:
        """Encode values of either sign, up to `capacity`. A negative x stands as size + x."""
        self.require_signed(values)
        wrapped = values.astype(np.int64)
        wrapped += (wrapped >> 63) & self.size
        residues = np.zeros((CHANNELS, *values.shape), np.uint32)
        for channel in range(CHANNELS):
            self.add(residues, channel, wrapped.view(np.uint64))
        return residues

    def to_signed(self, residues: Residues) -> NDArray[np.int64]:
        """Invert `from_signed`."""
        values = self.decode(self.join(residues)).astype(np.int64, copy=False)
        values -= (self.capacity - values >> 63) & self.size
        return values

    def add(
        self, residues: Residues, channel: int, values: NDArray[np.uint64], *, negate: bool = False
    ) -> None:
        """Encode 64-bit values in one channel, and add them to that plane in place."""
        plane = residues[channel : channel + 1]
        if values.size != plane.size or not plane.flags.c_contiguous:
            raise ValueError("The residues must be contiguous, and one for each value.")
        add = _kernels().adder(self.n, channel, self.moduli[channel], negate)
        add(plane.reshape(-1), values.reshape(-1))

    def total(self, *terms: Residues) -> Residues:
        """Add encoded arrays."""
        total = np.zeros(terms[0].shape, np.uint32)
        for channel in range(CHANNELS):
            plain = terms[0][channel].astype(np.uint64)
            for term in terms[1:]:
                plain += term[channel]
            self.add(total, channel, plain)
        return total

    def _require_residues(self, planes: Iterable[Integers]) -> None:
        for plane, modulus in zip(planes, self.moduli, strict=True):
            _require_within(plane, 0, modulus - 1)


@cache
def _kernels() -> ModuleType:
    # numba takes half a second to load, and most commands encode nothing.
    return import_module("coprime_rns.kernels")


def _require_within(values: Integers, low: int, high: int) -> None:
    limits = np.iinfo(values.dtype)
    if values.size and (
        (limits.min < low and int(values.min()) < low)
        or (limits.max > high and int(values.max()) > high)
    ):
        raise ValueError(
            f"Values from {values.min()} to {values.max()} do not fit the range {low} to {high}."
        )
