"""Who approved, and under which ethics reference. The ledger gets only a commitment to it."""

import os
from datetime import UTC, datetime
from typing import Self

from pydantic import Field

from coprime_node.crypto.tags import Tag
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record


class Signoff(Record):
    steward: str = Field(min_length=1, max_length=200)
    ethics: str = Field(max_length=200)
    time: int = Field(default_factory=lambda: int(datetime.now(UTC).timestamp()))
    salt: Bytes32 = Field(default_factory=lambda: os.urandom(32))

    @property
    def commitment(self) -> bytes:
        return Tag.SIGNOFF.hash(self.salt, self.steward, self.ethics, self.time)

    def store(self, node: Node, subject: bytes) -> None:
        node.database.execute("INSERT INTO signoffs VALUES (?, ?)", [subject, self.to_bytes()])

    @classmethod
    def find(cls, node: Node, subject: bytes) -> Self | None:
        query = "SELECT record FROM signoffs WHERE subject = ?"
        row = node.database.execute(query, [subject]).fetchone()
        return cls.from_bytes(row[0], "An approval's record") if row else None
