"""What members publish to one another: cards, seals' block lists, studies and requests.

A document is encrypted under a key that comes from the consortium's fingerprint. That keeps text
out of the block stores. It keeps nothing from anyone who can read the ledger.
"""

from typing import TypeVar

from coprime_node.blocks.claims import Claims
from coprime_node.blocks.store import MAX_BLOCK, BlockStore, Cid
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.records import Record

MAX_DOCUMENT = 4 * MAX_BLOCK

R = TypeVar("R", bound=Record)


class Documents:
    def __init__(self, store: BlockStore, claims: Claims, fingerprint: bytes) -> None:
        self._store, self._claims, self._key = store, claims, Tag.DOCUMENT.derive(fingerprint)

    def encrypt(self, document: Record) -> bytes:
        return cipher.encrypt(self._key, document.to_bytes(), Tag.DOCUMENT.context())

    def put(self, document: Record) -> Cid:
        self.pin(cid := self._store.put_blob(self.encrypt(document)))
        return cid

    def get(self, cid: Cid, kind: type[R], what: str) -> R:
        ciphertext = self._store.get_blob(cid, MAX_DOCUMENT)
        plaintext = cipher.decrypt(self._key, ciphertext, Tag.DOCUMENT.context(), what)
        return kind.from_bytes(plaintext, what)

    def pin(self, cid: Cid) -> None:
        """Keep a document for good. It claims its own blocks."""
        self._claims.hold_blob(cid, cid, MAX_DOCUMENT)
        self._claims.mark_whole(cid)
