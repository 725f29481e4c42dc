"""A hospital's patients: for each a pseudonym, a key, and a split that never changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from coprime_ledger.errors import Refused
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.labels import Split
from coprime_node.intake.pseudonyms import Pseudonyms
from coprime_node.node import Node

HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Patient:
    pseudonym: str
    split: Split
    key: bytes = field(repr=False)


def pseudonyms(node: Node) -> Pseudonyms:
    return Pseudonyms(node.vault.ensure(("pseudonyms",)), node.home.settings.keep_private)


def enrol(
    node: Node, splits: Mapping[str, Split | None], called: Mapping[str, str]
) -> dict[str, Patient]:
    """Look patients up by pseudonym. `called` is how an error names each to the hospital."""
    # Where the labels hold anyone out, they have said who the held-out patients are.
    chosen, patients = "test" in splits.values(), {}
    with transaction(node.database):
        for pseudonym, asked in splits.items():
            key = node.vault.ensure(("patient", pseudonym))
            drawn = int.from_bytes(Tag.SPLIT.derive(key)) % HELD_OUT_ONE_IN == 0
            first = asked or ("test" if drawn and not chosen else "train")
            node.database.execute(
                "INSERT OR IGNORE INTO patients VALUES (?, ?)", [pseudonym, first]
            )
            query = "SELECT split FROM patients WHERE pseudonym = ?"
            (split,) = node.database.execute(query, [pseudonym]).fetchone()
            if asked and asked != split:
                raise Refused(
                    f"Patient {called[pseudonym]} is already in {split}. A split never changes.",
                    hint=f"Set their split to {split}, or leave it empty.",
                )
            patients[pseudonym] = Patient(pseudonym, split, key)
    return patients
