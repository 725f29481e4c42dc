"""A hospital's patients: for each a pseudonym, a key, and a split that never changes."""

from collections.abc import Iterable, Mapping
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


def is_enrolled(node: Node, pseudonym: str) -> bool:
    return ("patient", pseudonym) in node.vault


def bar(node: Node, names: Iterable[str]) -> None:
    with transaction(node.database):
        node.database.executemany("INSERT OR IGNORE INTO barred VALUES (?)", zip(names))


def barred(node: Node) -> set[str]:
    return {pseudonym for (pseudonym,) in node.database.execute("SELECT * FROM barred")}


def erased_among(node: Node, ids: Iterable[str]) -> set[str]:
    """Of a hospital's own numbers, those of erased patients, in whatever letter case."""
    names, gone = pseudonyms(node), barred(node)
    return {
        id_
        for id_ in (ids if gone else ())
        if not gone.isdisjoint(map(names.patient, {id_, id_.casefold()}))
        and not is_enrolled(node, names.patient(id_))
    }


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
