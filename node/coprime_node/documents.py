"""What members publish to one another: catalogue cards, seals' block lists and study documents.

A document is encrypted under a key that comes from the consortium's fingerprint. That keeps text
out of the block stores. It keeps nothing from anyone who can read the ledger.
"""

from typing import TypeVar

from coprime_node.blocks.store import MAX_BLOCK, BlockStore, Cid
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.records import Record

MAX_DOCUMENT = 4 * MAX_BLOCK

R = TypeVar("R", bound=Record)


class Documents:
    def __init__(self, store: BlockStore, fingerprint: bytes) -> None:
        self._store, self._key = store, Tag.DOCUMENT.derive(fingerprint)

    def put(self, document: Record) -> Cid:
        ciphertext = cipher.encrypt(self._key, document.to_bytes(), Tag.DOCUMENT.context())
        return self._store.put_blob(ciphertext)

    def get(self, cid: Cid, kind: type[R], what: str) -> R:
        ciphertext = self._store.get_blob(cid, MAX_DOCUMENT)
        plaintext = cipher.decrypt(self._key, ciphertext, Tag.DOCUMENT.context(), what)
        return kind.from_bytes(plaintext, what)

    def pin(self, cid: Cid) -> None:
        self._store.pin_blob(cid, MAX_DOCUMENT)
