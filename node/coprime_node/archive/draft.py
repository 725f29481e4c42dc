"""The next version of a dataset, while it is being made."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import Address, Role, Version, owned_id
from coprime_ml.spec import MAX_CLASSES
from coprime_node.archive import holding, manifest
from coprime_node.archive.durability import ranked
from coprime_node.archive.files import encrypt_file, patient_key, restore
from coprime_node.archive.manifest import MAX_FILES, MAX_NAME, CatalogueCard, Entry, Manifest
from coprime_node.archive.patients import Patient, bar, barred
from coprime_node.archive.segments import Extent, SegmentWriter
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.cleaned import Cleaned
from coprime_node.node import Node
from coprime_node.staging import Staging, staging

CODINGS = (3, 5), (2, 3)
"""Threshold and holders, the best first."""


class Draft:
    """Starts as the latest version. `entries` are by the id of the file that first arrived."""

    def __init__(self, node: Node, dataset: bytes, name: str, staged: Staging) -> None:
        self.node, self.dataset, self._name, self._staged = node, dataset, name, staged
        self.previous = previous = holding.latest_version(node, dataset)
        self._stored = (
            manifest.stored_manifest(node, previous) if previous else Manifest(entries=())
        )
        self.before = manifest.readable(node, self._stored)
        self.description, self.modality = self.before.description, self.before.modality
        bar(node, self.before.barred)
        self.entries = {entry.source: entry for entry in self.before.entries}
        self.reviews, self.new = list(self.before.reviews), 0
        self._dropped = {file for r in self.reviews if r.action == "drop" for file in r.sources}
        self._copies: Counter[tuple[str, bytes]] = Counter()

        self._threshold, self._holders = _coding(node, dataset, previous)
        self._reader = None
        if previous and previous.version.holders == self._holders:
            self._reader = manifest.segment_reader(node, previous)
            self._writer = SegmentWriter(staged.put, self._threshold, self._reader.shares)
            return
        self._writer = SegmentWriter(staged.put, self._threshold, [[]] * len(self._holders))
        for entry, data in restore(node, previous, self.before.entries) if previous else ():
            self.entries[entry.source] = entry._replace(
                extent=self.write(entry.patient, entry.file, data)
            )

    def put(self, patient: Patient, cleaned: Cleaned, label: str, keys: tuple[bytes, ...]) -> None:
        """Archive a file if it is new, and bring its label up to date.

        A file is known by its content, so it can be moved or renamed and still is not new.
        """
        digest = cleaned.identity
        self._copies[patient.pseudonym, digest] += 1
        source = Tag.FILE_ID.derive(patient.key, digest, self._copies[patient.pseudonym, digest])
        if known := self.entries.get(source):
            keys = tuple(dict.fromkeys([*keys, *known.keys]))
            self.entries[source] = known._replace(
                label=label or known.label, keys=tuple(sorted(keys))
            )
        elif source not in self._dropped:
            self.new += 1
            self.entries[source] = Entry(
                file=source,
                source=source,
                patient=patient.pseudonym,
                label=label,
                split=patient.split,
                extent=self.write(patient.pseudonym, source, cleaned.data),
                keys=tuple(sorted(keys)),
                hold=cleaned.hold,
                device=cleaned.device,
                cleared=cleaned.flagged and not cleaned.hold,
                frames=cleaned.frames,
                modality=cleaned.modality,
            )

    def write(self, patient: str, file: bytes, data: bytes) -> Extent:
        key = patient_key(self.node, patient)
        return self._writer.write(encrypt_file(key, self.dataset, file, data))

    def commit(self) -> int:
        """Hand the version to the daemon, unless nothing has changed. Returns its number."""
        node, previous, staged = self.node, self.previous, self._staged
        after = Manifest(
            entries=tuple(self.entries.values()),
            reviews=tuple(self.reviews),
            description=self.description,
            modality=self.modality,
            barred=self.before.barred,
        )
        current = previous and not node.state.is_retired(previous.id, previous.number)
        if previous and current and self._reader and after == self._stored:
            return previous.number
        if len(after.entries) > MAX_FILES:
            raise BadInput(f"A dataset holds at most {MAX_FILES:,} files.", hint="Start another.")
        require_classes({entry.label for entry in after.entries})
        self._writer.close()
        if self._reader:
            # A version never has the ciphertext of a file that it does not list.
            live = {entry.extent for entry in after.entries}
            dead = {entry.extent for entry in self._stored.entries} - live
            self._writer.overwrite(self._reader, dead, live)
        number = previous.number + 1 if previous else 1
        after = after.model_copy(update={"barred": tuple(sorted(barred(node)))})
        version = Version(
            staged.put_blob(node.documents.encrypt(CatalogueCard.of(self._name, after))),
            staged.put_blob(manifest.encrypt_manifest(node, self.dataset, number, after)),
            self._threshold,
            self._holders,
            tuple(staged.put_blob(b"".join(held)) for held in self._writer.shares),
        )
        with transaction(node.database):
            holding.stage(node, made := Dataset(self.dataset, number, node.me, version))
            staged.keep(holding.staged_key(made))
        return number


@contextmanager
def drafting(node: Node, name: str | None, root: Path | None = None) -> Iterator[Draft]:
    with staging(node, "add") as staged:
        node.require_active(Role.HOSPITAL)
        yield Draft(node, *named(node, name, root), staged)


def redraft(node: Node, dataset: bytes) -> None:
    """Make the next version of a dataset, withdrawn or not, from the files that it still has."""
    with staging(node, "add") as staged:
        node.require_active(Role.HOSPITAL)
        query = "SELECT name FROM datasets WHERE id = ?"
        (name,) = node.database.execute(query, [dataset]).fetchone()
        Draft(node, dataset, name, staged).commit()


def require_classes(labels: set[str]) -> None:
    if (classes := len(labels - {""})) > MAX_CLASSES:
        raise BadInput(
            f"There are {classes} different labels, and the limit is {MAX_CLASSES}.",
            hint="Check that the label column is the right one.",
        )


def named(node: Node, name: str | None, root: Path | None = None) -> tuple[bytes, str]:
    """Find a dataset by name, or with no name by its folder. A withdrawn one's name is free again.

    Other members see the name, so it never comes from the folder's, which can be a patient's.
    """
    if name is not None and not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise BadInput(f"A dataset's name needs 1 to {MAX_NAME} printable characters.")
    path = os.fsencode(root.resolve()) if root else b""
    source = Tag.SOURCE.derive(node.vault.ensure(("sources",)), path)
    with transaction(node.database):
        known = node.database.execute("SELECT id, name, source FROM datasets").fetchall()
        for id_, known_name, known_source in known:
            same = known_name == name if name else known_source == source
            if same and id_ not in node.state.withdrawn:
                return id_, known_name
        taken = {known_name for _, known_name, _ in known}
        name = name or next(free for n in count(1) if (free := f"dataset-{n}") not in taken)
        id_ = owned_id(node.me, handle := os.urandom(32))
        node.database.execute(
            "INSERT INTO datasets VALUES (?, ?, ?, ?)", [id_, handle, name, source]
        )
    return id_, name


def _coding(
    node: Node, dataset: bytes, previous: Dataset | None
) -> tuple[int, tuple[Address, ...]]:
    """Keep a dataset's holders while they are active. Else take the owner, and others by lot."""
    voters = node.state.voters
    if previous and set(previous.version.holders) <= set(voters):
        return previous.version.threshold, previous.version.holders
    voters = sorted(ranked(voters, dataset), key=lambda voter: voter != node.me)
    for threshold, holders in CODINGS:
        if len(voters) >= holders:
            return threshold, tuple(voters[:holders])
    raise Refused(
        f"An archive needs three hospitals or trustees to hold it, and there are {len(voters)}.",
        hint="Admit more members first.",
    )
