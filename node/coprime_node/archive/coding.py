"""The Reed-Solomon code. A share is bare coded bytes, so any holder can rebuild it to its CID."""

from collections.abc import Mapping
from functools import cache, lru_cache

from pyeclib.ec_iface import ECDriver

from coprime_ledger.errors import BadInput

# The library's header names its own version, which would make a share depend on who coded it.
HEADER_BYTES = 80


def encode(segment: bytes, threshold: int, holders: int) -> list[bytes]:
    """The segment's length is a multiple of the threshold."""
    return [share[HEADER_BYTES:] for share in _driver(threshold, holders).encode(segment)]


def decode(shares: Mapping[int, bytes], threshold: int, holders: int) -> bytes:
    """`shares` are by their holders' seats."""
    length, *other_lengths = set(map(len, shares.values()))
    if other_lengths or not length:
        raise BadInput("The shares of a segment are empty, or differ in length.")
    if all(seat in shares for seat in range(threshold)):
        # The first shares are the segment itself, in slices.
        return b"".join(shares[seat] for seat in range(threshold))
    headers = _headers(length, threshold, holders)
    return _driver(threshold, holders).decode([headers[seat] + shares[seat] for seat in shares])


@cache
def _driver(threshold: int, holders: int) -> ECDriver:
    return ECDriver(k=threshold, m=holders - threshold, ec_type="isa_l_rs_cauchy")


@lru_cache(256)
def _headers(length: int, threshold: int, holders: int) -> list[bytes]:
    shares = _driver(threshold, holders).encode(bytes(threshold * length))
    return [share[:HEADER_BYTES] for share in shares]
