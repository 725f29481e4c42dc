"""AES-256-GCM with a random nonce. The one-shot interface would stop at 2 GiB."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from coprime_ledger.errors import BadInput
from coprime_node.crypto.tags import KEY_BYTES

NONCE_BYTES, TAG_BYTES = 12, 16


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def encrypt(key: bytes, plaintext: bytes, context: bytes) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    encryptor = Cipher(algorithms.AES256(key), modes.GCM(nonce)).encryptor()
    encryptor.authenticate_additional_data(context)
    return b"".join([nonce, encryptor.update(plaintext), encryptor.finalize(), encryptor.tag])


def decrypt(key: bytes, ciphertext: bytes | memoryview, context: bytes, what: str) -> bytes:
    try:
        mode = modes.GCM(bytes(ciphertext[:NONCE_BYTES]), bytes(ciphertext[-TAG_BYTES:]))
        decryptor = Cipher(algorithms.AES256(key), mode).decryptor()
        decryptor.authenticate_additional_data(context)
        plaintext = decryptor.update(memoryview(ciphertext)[NONCE_BYTES:-TAG_BYTES])
        decryptor.finalize()
    except (InvalidTag, ValueError):
        raise BadInput(f"{what} does not decrypt: it is damaged, or has another key.") from None
    return plaintext
