"""Replacements for identifiers: always the same at one hospital, and unrelated between two."""

import base64
from dataclasses import dataclass, field
from uuid import UUID

from coprime_node.crypto.tags import Tag


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    def patient(self, identifier: str) -> str:
        return base64.b32encode(Tag.PSEUDONYM.derive(self.key, identifier)[:15]).decode()

    def uid(self, uid: str) -> str:
        return f"2.25.{UUID(bytes=Tag.UID.derive(self.key, uid)[:16], version=4).int}"
