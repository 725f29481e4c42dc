"""Replacements for identifiers: always the same at one hospital, and unrelated between two."""

import base64
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from coprime_node.crypto.tags import Tag
from coprime_node.intake.cleaned import Key

MIN_SHIFT_DAYS, MAX_SHIFT_DAYS = 31, 3652
KEY_BYTES = 12


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)
    keep_private: tuple[str, ...] = ()
    """The private attributes that the hospital knows to be safe, each as GROUP,CREATOR,ELEMENT."""

    def patient(self, identifier: str) -> str:
        return base64.b32encode(Tag.PSEUDONYM.derive(self.key, identifier)[:15]).decode()

    def uid(self, uid: str) -> str:
        return f"2.25.{UUID(bytes=Tag.UID.derive(self.key, uid)[:16], version=4).int}"

    def shift(self, patient: str) -> timedelta:
        """How far back all of a patient's dates move."""
        drawn = int.from_bytes(Tag.DATE_SHIFT.derive(self.key, patient))
        return timedelta(days=MIN_SHIFT_DAYS + drawn % (MAX_SHIFT_DAYS - MIN_SHIFT_DAYS))

    def label_key(self, key: Key) -> bytes:
        """Lets a later label find its image, without the number or file name being stored."""
        return Tag.LABEL_KEY.derive(self.key, *key)[:KEY_BYTES]
