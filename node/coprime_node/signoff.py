"""Who approved a study or a grant, and for which patients. The ledger gets only a commitment."""

import os
import time
from collections.abc import Collection
from typing import Self

from pydantic import Field

from coprime_node.crypto.commitments import Approver, membership
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record


class Signoff(Record):
    approver: Approver
    seed: Bytes32 = Field(default_factory=lambda: os.urandom(32))
    """Salts the cohort's leaves. Unlike the approver's salt, it never leaves the home."""
    commitment: bytes = b""

    @classmethod
    def by(cls, steward: str, ethics: str) -> Self:
        now, salt = int(time.time()), os.urandom(32)
        return cls(approver=Approver(steward=steward, ethics=ethics, time=now, salt=salt))

    def store(self, node: Node, subject: bytes, patients: Collection[str]) -> bytes:
        """Joins the caller's transaction, and returns the commitment."""
        anyone = min(patients)
        commitment = self.approver.commit(membership(self.seed, patients, anyone).cohort(anyone))
        record = self.model_copy(update={"commitment": commitment}).to_bytes()
        node.database.execute("INSERT OR REPLACE INTO signoffs VALUES (?, ?)", [subject, record])
        return commitment

    @classmethod
    def find(cls, node: Node, subject: bytes) -> Self | None:
        query = "SELECT record FROM signoffs WHERE subject = ?"
        row = node.database.execute(query, [subject]).fetchone()
        return cls.from_bytes(row[0], "An approval's record") if row else None
