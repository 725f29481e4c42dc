"""Every secret that a node keeps, by name, encrypted under a key that is not in its home."""

import sqlite3
from collections.abc import Callable

from coprime_ledger.errors import CoprimeError
from coprime_node.crypto.cipher import decrypt, encrypt, new_key
from coprime_node.crypto.tags import Part, Tag
from coprime_node.database import transaction

Name = tuple[Part, ...]

ONE_TIME = "one-time"
"""What the name of every one-time key begins with. No backup has them."""


class Vault:
    """Changes join the caller's database transaction, if there is one."""

    def __init__(self, database: sqlite3.Connection, key: bytes) -> None:
        self._database, self._key = database, key

    def __contains__(self, name: Name) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: Name) -> bytes:
        if (ciphertext := self._find(name)) is None:
            raise CoprimeError(f"This node does not have the key {_text(name)}.")
        return decrypt(self._key, ciphertext, Tag.SECRET.context(_text(name)), "A stored key")

    def __setitem__(self, name: Name, secret: bytes) -> None:
        ciphertext = encrypt(self._key, secret, Tag.SECRET.context(_text(name)))
        with transaction(self._database):
            self._database.execute("INSERT INTO secrets VALUES (?, ?)", [_text(name), ciphertext])

    def names(self, beginning: str = "") -> list[str]:
        """Each is a name of one part."""
        query = "SELECT name FROM secrets WHERE name >= ?1 AND name < ?1 || '~'"
        return [name for (name,) in self._database.execute(query, [beginning])]

    def ensure(self, name: Name, draw: Callable[[], bytes] = new_key) -> bytes:
        """Return a key, drawing it the first time that it is asked for."""
        if name not in self:
            with transaction(self._database):
                if name not in self:
                    self[name] = draw()
        return self[name]

    def destroy(self, name: Name) -> None:
        with transaction(self._database):
            self._database.execute("DELETE FROM secrets WHERE name = ?", [_text(name)])

    def _find(self, name: Name) -> bytes | None:
        query = "SELECT ciphertext FROM secrets WHERE name = ?"
        row = self._database.execute(query, [_text(name)]).fetchone()
        return bytes(row[0]) if row else None


def _text(name: Name) -> str:
    return "/".join(part.hex() if isinstance(part, bytes) else str(part) for part in name)
