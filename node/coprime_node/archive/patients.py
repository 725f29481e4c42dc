"""A hospital's patients: for each a pseudonym, a key, and a split that never changes."""

from dataclasses import dataclass, field

from coprime_ledger.errors import Refused
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.folder import Folder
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
    return Pseudonyms(node.vault.ensure(("pseudonyms",)))


def enrol(node: Node, folder: Folder) -> dict[str, Patient]:
    """Look up a folder's patients by the hospital's own ids, which are not stored."""
    names, patients = pseudonyms(node), {}
    # Where the labels hold anyone out, they have said who the held-out patients are.
    chosen = "test" in folder.patients.values()
    with transaction(node.database):
        for identifier, asked in folder.patients.items():
            pseudonym = names.patient(identifier)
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
                    f"Patient {identifier} is already in {split}, and a split never changes.",
                    hint=f"Set their split to {split}, or leave it empty.",
                )
            patients[identifier] = Patient(pseudonym, split, key)
    return patients
