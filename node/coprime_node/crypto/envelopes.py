"""Delivery to a one-time key. The receiver signs the key, and the sender signs the envelope."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from coprime_ledger.errors import BadInput
from coprime_ledger.subjects import Offer
from coprime_node.crypto.tags import KEY_BYTES, Tag

SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SIGNATURE_BYTES = 64


class Signer(NamedTuple):
    """A member, and the keys that it may have signed with."""

    name: str
    keys: Sequence[bytes]


def public_half(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def offer(key: bytes, signer: Ed25519PrivateKey, context: bytes) -> Offer:
    """Sign a one-time public key, for one use only."""
    return Offer(key, signer.sign(Tag.OFFER.context(context, key)))


def offered_key(offer: Offer, member: Signer, context: bytes) -> X25519PublicKey:
    verify(member, offer.signature, Tag.OFFER.context(context, offer.key), "one-time key")
    key = X25519PublicKey.from_public_bytes(offer.key)
    try:
        X25519PrivateKey.generate().exchange(key)
    except ValueError:
        raise BadInput(f"The one-time key from {member.name} is not a usable key.") from None
    return key


def wrap(payload: bytes, to: X25519PublicKey, signer: Ed25519PrivateKey, context: bytes) -> bytes:
    ciphertext = SUITE.encrypt(payload, to, info=context)
    return signer.sign(Tag.ENVELOPE.context(context, ciphertext)) + ciphertext


def unwrap(envelope: bytes, secret: bytes, sender: Signer, context: bytes) -> bytes:
    signature, ciphertext = envelope[:SIGNATURE_BYTES], envelope[SIGNATURE_BYTES:]
    verify(sender, signature, Tag.ENVELOPE.context(context, ciphertext), "envelope")
    try:
        return SUITE.decrypt(ciphertext, X25519PrivateKey.from_private_bytes(secret), info=context)
    except (InvalidTag, ValueError):
        raise BadInput(f"The envelope from {sender.name} does not decrypt.") from None


def agree(secret: bytes, other: X25519PublicKey, context: bytes) -> bytes:
    """Derive the key that two members' one-time keys share."""
    shared = X25519PrivateKey.from_private_bytes(secret).exchange(other)
    return HKDF(SHA256(), KEY_BYTES, None, context).derive(shared)


def verify(member: Signer, signature: bytes, message: bytes, what: str) -> None:
    for key in member.keys:
        with suppress(InvalidSignature):
            Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
            return
    raise BadInput(f"The {what} does not carry {member.name}'s signature.")
