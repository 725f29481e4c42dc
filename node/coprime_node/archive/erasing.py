"""Erasing a patient at the hospital that has them. The daemons then see to every other copy."""

import os
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from pydantic import Field

from coprime_ledger.errors import BadInput
from coprime_ledger.terms import Address, owned_id
from coprime_node.archive import inbox
from coprime_node.archive.holding import own_versions
from coprime_node.archive.manifest import has_manifest_key, stored_manifest
from coprime_node.archive.patients import bar, is_enrolled, pseudonyms
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record
from coprime_node.studies.examples import Selection
from coprime_node.studies.sealing import own_seals


class Presence(Record):
    """A patient in one dataset."""

    dataset: Bytes32
    name: str
    versions: tuple[int, ...]
    """Those that have had files of theirs."""
    latest: int
    files: int
    held: int


class Reseal(Record):
    dataset: Bytes32
    selection: Selection
    custodians: tuple[Address, ...]


class OwnErasure(Record):
    handle: Bytes32
    steward: str = ""
    time: int = Field(default_factory=lambda: int(time.time()))
    datasets: tuple[Presence, ...] = ()
    inbox: int = 0
    reseal: tuple[Reseal, ...] = ()
    """The seals that are yet to be made afresh."""

    def store(self, node: Node, patient: str) -> None:
        with transaction(node.database):
            row = patient, self.to_bytes()
            node.database.execute("INSERT OR REPLACE INTO erasures VALUES (?, ?)", row)


@dataclass(frozen=True)
class Footprint:
    datasets: tuple[Presence, ...]
    inbox: int


def handle_of(patient_key: bytes) -> bytes:
    """As random as the key, and unlinkable once that is gone. An old backup can still match it."""
    return Tag.ERASURE.derive(patient_key)


def own_erasures(node: Node) -> dict[str, OwnErasure]:
    """By the patient's pseudonym."""
    rows = node.database.execute("SELECT patient, record FROM erasures").fetchall()
    return {patient: OwnErasure.from_bytes(record, "An erasure") for patient, record in rows}


def find_patient(node: Node, typed: str) -> str | None:
    """The pseudonym for a hospital's own number, which may be one that only the headers had."""
    names, erased = pseudonyms(node), own_erasures(node)
    for pseudonym in names.patient(typed), typed:
        if pseudonym in erased or is_enrolled(node, pseudonym):
            return pseudonym
    key = names.label_key(("patient", typed))
    found = {
        entry.patient
        for (id_,) in node.database.execute("SELECT id FROM datasets").fetchall()
        for dataset in own_versions(node, id_)[-1:]
        for entry in stored_manifest(node, dataset).entries
        if key in entry.keys
    }
    if len(found) > 1:
        raise BadInput(
            f"Files with the Patient ID {typed!r} were labelled as {len(found)} patients.",
            hint=f"Give each of their pseudonyms in turn: {', '.join(sorted(found))}.",
        )
    return next(iter(found), None)


def footprint(node: Node, patient: str) -> Footprint:
    found = []
    for id_, name in node.database.execute("SELECT id, name FROM datasets").fetchall():
        versions, holds = [], dict[bytes, bool]()
        for dataset in (every := own_versions(node, id_)):
            if has_manifest_key(node, dataset):
                entries = [
                    e for e in stored_manifest(node, dataset).entries if e.patient == patient
                ]
                versions += [dataset.number] * bool(entries)
                holds |= {entry.source: bool(entry.hold) for entry in entries}
        if versions:
            counts = {"files": len(holds), "held": Counter(holds.values())[True]}
            latest = every[-1].number
            found.append(
                Presence(dataset=id_, name=name, versions=tuple(versions), latest=latest, **counts)
            )
    return Footprint(tuple(found), inbox.count_of(node, patient))


def erase(node: Node, patient: str, typed: str, steward: str) -> bytes:
    """Destroy the patient's key and all that this home has under it. Returns the erasure's id."""
    with ExitStack() as locks:
        for job in "add", "seal", "release", "inbox":
            locks.enter_context(node.home.lock(job))
        if (record := own_erasures(node).get(patient)) is None:
            found, key = footprint(node, patient), ("patient", patient)
            affected = {presence.dataset for presence in found.datasets}
            again = (
                Reseal(dataset=s.dataset, selection=s.selection, custodians=s.custodians)
                for _, s in own_seals(node)
                if s.dataset in affected
            )
            seals = {terms.to_bytes(): terms for terms in again}
            record = OwnErasure(
                handle=handle_of(node.vault[key]) if key in node.vault else os.urandom(32),
                steward=steward,
                datasets=found.datasets,
                inbox=found.inbox,
                reseal=tuple(seals.values()),
            )
            names = pseudonyms(node)
            with transaction(node.database):
                record.store(node, patient)
                bar(node, [patient, names.patient(typed.casefold())])
                forget(node, patient)
        inbox.remove(node, ())
    return owned_id(node.me, record.handle)


def forget(node: Node, patient: str) -> None:
    """The budget's rows stay: without them, a later exact study could be subtracted from one."""
    node.vault.destroy(("patient", patient))
    node.database.execute("DELETE FROM patients WHERE pseudonym = ?", [patient])
    for table in "features", "inbox":
        node.database.execute(f"DELETE FROM {table} WHERE patient = ?", [patient])
