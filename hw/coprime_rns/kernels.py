"""The compiled loops behind `Ring`.

Each loop is compiled for one n and one input width. With those as constants, LLVM fills whole
vector registers. numba keeps the machine code on disk.
"""

from collections.abc import Callable
from functools import cache, partial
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
    """In binary, r / (2^k - 1) is r's k bits repeated. So a pixel's residue leads the fractional
    part of its quotient, if a lane has bits enough to hold the error of one multiplication.
    """
    needed = width + 2 * (n + 1)
    T, lane = (np.uint16, 16) if needed <= 16 else (np.uint32, 32)

    @njit(cache=True, nogil=True)
    def encode(by_m1: Any, by_m3: Any, values: Any, words: Any) -> None:
        for i in range(values.size):
            x = values[i]
            if needed <= lane:
                r1, r3 = U(T(T(x) * by_m1)) >> U(lane - n), U(T(T(x) * by_m3)) >> U(lane - n - 1)
            else:
                r1, r3 = _residue(x, n, 0, width), _residue(x, n, 2, width)
            words[i] = r1 << U(2 * n + 1) | _residue(x, n, 1, width) << U(n + 1) | r3

    # Given the reciprocals as constants, LLVM would double the width of the lanes.
    return partial(encode, *(T((1 << lane) // ((1 << bits) - 1) + 1) for bits in (n, n + 1)))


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


@cache
def decoder(n: int, width: int) -> Callable[..., bool]:
    """Mixed-radix conversion, as in the RTL. It tells whether a word was of no `width`-bit x.

    numba widens each result to 64 bits. Casting it back lets LLVM keep the lanes narrow.
    """
    m1, m3, word_bits = (1 << n) - 1, (2 << n) - 1, 3 * n + 1
    T = np.min_scalar_type((1 << max(word_bits, 16)) - 1).type
    largest = (1 << min(width, word_bits)) - 1

    @njit(cache=True, nogil=True)
    def decode(words: Any, values: Any) -> Any:
        top1 = top3 = top = T(0)
        for i in range(words.size):
            word = words[i]
            r1, r2, r3 = T(word >> T(2 * n + 1)), T(word >> T(n + 1) & T(m1)), T(word & T(m3))
            a = T(r1 - r2)
            a = min(a, T(a + T(m1)))
            # b = 2a + 4 r2 - 4 r3, made positive. One fold leaves it under twice the modulus.
            b = T(T(a + a) + T(T(r2 + T(r3 ^ T(m3))) << T(2)))
            b = T(T(b & T(m3)) + T(b >> T(n + 1)))
            b = min(b, T(b - T(m3)))
            x = T(T(T(a + T(b * T(m1))) << T(n)) | r2)
            values[i] = x
            top1, top3, top = max(top1, r1), max(top3, r3), max(top, x)
        return top1 >= T(m1) or top3 >= T(m3) or top > T(largest)

    return decode
