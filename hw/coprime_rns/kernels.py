"""The compiled loops behind `Ring`.

Each loop is compiled for one n and one input width. With those as constants, LLVM fills whole
vector registers. numba keeps the machine code on disk.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

Kernel = Callable[..., None]
U = np.uint64


@register_jitable(forceinline=True)
def _fold(x: Any, at: int) -> Any:
    return (x & U((1 << at) - 1)) + (x >> U(at))


@register_jitable(forceinline=True)
def _residue(x: Any, n: int, channel: int, width: int) -> Any:
    """Reduce a `width`-bit x in one channel.

    Modulo 2^k - 1, cutting x at a multiple of k bits and adding the halves keeps its residue. Two
    cuts bring 64 bits under 32, where division by a constant becomes a vector multiplication.
    """
    bits = n + (channel >> 1)
    ones = U((1 << bits) - 1)
    short = U(x) if width <= 32 else _fold(_fold(U(x), -(-32 // bits) * bits), 31 // bits * bits)
    return U(x) & ones if channel == 1 else U(np.uint32(short)) % ones


@cache
def encoder(n: int, width: int) -> Kernel:
    @njit(cache=True, nogil=True)
    def encode(values: Any, words: Any) -> None:
        for i in range(values.size):
            x = values[i]
            words[i] = (
                _residue(x, n, 0, width) << U(2 * n + 1)
                | _residue(x, n, 1, width) << U(n + 1)
                | _residue(x, n, 2, width)
            )

    return encode


@cache
def adder(n: int, channel: int, modulus: int, negate: bool) -> Kernel:
    @njit(cache=True, nogil=True)
    def add(residues: Any, values: Any) -> None:
        for i in range(values.size):
            term = _residue(values[i], n, channel, 64)
            total = np.uint32(residues[i] + (U(modulus) - term if negate else term))
            # Below the modulus the subtraction wraps around, and the minimum is the total itself.
            residues[i] = min(total, np.uint32(total - np.uint32(modulus)))

    return add
