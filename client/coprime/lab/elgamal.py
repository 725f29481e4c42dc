"""BIEODL-SDDC's elliptic-curve ElGamal, on libsecp256k1's arithmetic.

Each 31 bytes of a file become a point M, which is sent as kG and M + kQ with a new random k. Anyone
can make a ciphertext, and nothing here resists a chosen-ciphertext attack.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from coincurve import PrivateKey, PublicKey
from coincurve.utils import GROUP_ORDER_INT

from coprime._files import read_file
from coprime_ledger.errors import BadInput
from coprime_node.disk import Location, new_file, write_atomically

SECRET, PUBLIC, CIPHER = (f"coprime-elgamal-{k}/1\n".encode() for k in ("secret", "public", "file"))
BLOCK, POINT, DIGEST = 31, 33, 32
MAX_BYTES = 16 << 20

K = TypeVar("K")


@dataclass(frozen=True)
class Converted:
    read: int
    written: int
    """Both in bytes."""
    cpu_seconds: float


def write_keys(secret: Location, public: Location) -> None:
    """The key is random. Every key decrypts without loss, so there is no better one to seek."""
    paths, key = (new_file(secret), new_file(public)), PrivateKey()
    if paths[0].resolve() == paths[1].resolve():
        raise BadInput("The two keys need two files.")
    write_atomically(paths[0], SECRET + key.to_hex().encode())
    write_atomically(paths[1], PUBLIC + key.public_key.format().hex().encode(), 0o644)


def encrypt_file(public: Location, source: Location, target: Location) -> Converted:
    receiver = _key(public, PUBLIC, PublicKey)

    def encrypt(plain: bytes) -> bytes:
        # The digest shows up a wrong key or a damaged file. The 1 marks where the padding begins.
        whole, pairs = hashlib.sha256(plain).digest() + plain + b"\1", [CIPHER]
        for block in _pieces(whole, BLOCK):
            k, point = os.urandom(32), _point(block.ljust(BLOCK, b"\0"))
            masked = PublicKey.combine_keys([point, receiver.multiply(k)])
            pairs += PublicKey.from_valid_secret(k).format(), masked.format()
        return b"".join(pairs)

    return _convert(encrypt, source, target, MAX_BYTES)


def decrypt_file(secret: Location, source: Location, target: Location) -> Converted:
    negated = (GROUP_ORDER_INT - _key(secret, SECRET, PrivateKey).to_int()).to_bytes(32)

    def block(pair: bytes) -> bytes:
        mask = PublicKey(pair[:POINT]).multiply(negated)
        return PublicKey.combine_keys([PublicKey(pair[POINT:]), mask]).format()[-BLOCK:]

    def decrypt(cipher: bytes) -> bytes:
        if not cipher.startswith(CIPHER):
            raise BadInput(f"{source} was not made by `coprime lab elgamal encrypt`.")
        with suppress(ValueError):
            whole = b"".join(map(block, _pieces(cipher[len(CIPHER) :], 2 * POINT)))
            if hashlib.sha256(plain := whole.rstrip(b"\0")[DIGEST:-1]).digest() == whole[:DIGEST]:
                return plain
        raise BadInput(f"{source} is damaged, or was encrypted to another key than {secret}.")

    return _convert(decrypt, source, target, 3 * MAX_BYTES)


def _point(block: bytes) -> PublicKey:
    """Koblitz's embedding: half of all x are on the curve, so count up until this one is."""
    for counter in range(255):
        with suppress(ValueError):
            return PublicKey(bytes([2, counter]) + block)
    raise AssertionError("One block in 2^255 has no point.")


def _pieces(data: bytes, size: int) -> Iterator[bytes]:
    return (data[at : at + size] for at in range(0, len(data), size))


def _key(file: Location, kind: bytes, parse: Callable[[bytes], K]) -> K:
    with suppress(ValueError):
        heading, digits = read_file(file).split()
        if heading == kind.strip():
            return parse(bytes.fromhex(digits.decode()))
    which = "secret" if kind == SECRET else "public"
    raise BadInput(f"{file} is not a {which} key.", hint="`coprime lab elgamal keys` makes one.")


def _convert(
    work: Callable[[bytes], bytes], source: Location, target: Location, limit: int
) -> Converted:
    path = new_file(target)
    if Path(source).is_file() and Path(source).stat().st_size > limit:
        raise BadInput(f"{source} is over the limit of {limit >> 20} MiB.")
    data, started = read_file(source), time.process_time()
    result = work(data)
    seconds = time.process_time() - started
    write_atomically(path, result)
    return Converted(len(data), len(result), seconds)
