"""Adding a folder to a dataset: de-identify, encrypt, code, and hand the rest to the daemon."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.state import Dataset
from coprime_ledger.terms import Address, Role, Version, owned_id
from coprime_ml.spec import MAX_CLASSES
from coprime_node.archive import holding, manifest
from coprime_node.archive.files import encrypt_file, patient_key, restore
from coprime_node.archive.manifest import MAX_FILES, MAX_NAME, CatalogueCard, Entry
from coprime_node.archive.patients import enrol, pseudonyms
from coprime_node.archive.segments import SegmentWriter
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake import images
from coprime_node.intake.folder import Folder, Problem, Source
from coprime_node.node import Node
from coprime_node.parallel import Progress, in_threads
from coprime_node.staging import staging

CODINGS = (3, 5), (2, 3)
"""Threshold and holders, the best first."""


@dataclass(frozen=True)
class Added:
    dataset: bytes
    number: int
    new: int
    problems: tuple[Problem, ...]


def deidentified(node: Node, folder: Folder) -> Iterator[tuple[Source, bytes | Problem]]:
    names = pseudonyms(node)

    def read(source: Source) -> tuple[Source, bytes | Problem]:
        try:
            return source, images.deidentify(folder.root / source.file, source.patient, names)
        except BadInput as error:
            return source, Problem(source.file, str(error))

    return in_threads(read, folder.sources)


def add(node: Node, folder: Folder, name: str | None, progress: Progress) -> Added:
    """Make the next version of the dataset with this name, unless the folder changes nothing."""
    if name is not None and not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise BadInput(f"A dataset's name needs 1 to {MAX_NAME} printable characters.")
    with staging(node, "add") as staged:
        node.require_active(Role.HOSPITAL)
        dataset, name = _named(node, name, folder.root)
        previous = holding.latest_version(node, dataset)
        earlier = manifest.read_manifest(node, previous) if previous else ()
        _require_size(earlier, folder)
        threshold, holders = _coding(node, dataset, previous)
        if previous and previous.version.holders == holders:
            writer = SegmentWriter(staged.put, threshold, manifest.read_shares(node, previous))
            entries = {entry.file: entry for entry in earlier}
        else:
            writer = SegmentWriter(staged.put, threshold, [[]] * len(holders))
            entries = _copy(node, previous, earlier, writer) if previous else {}

        problems = [*folder.problems, *_write(node, dataset, folder, writer, entries, progress)]
        if not entries:
            raise BadInput(f"No image could be read. {problems[0] if problems else ''}")
        if previous and (tuple(entries.values()), holders) == (earlier, previous.version.holders):
            return Added(dataset, previous.number, 0, tuple(problems))
        writer.close()
        number = previous.number + 1 if previous else 1
        version = Version(
            node.documents.put(CatalogueCard.of(name, list(entries.values()))),
            manifest.write_manifest(node, dataset, number, list(entries.values())),
            threshold,
            holders,
            tuple(node.store.put_blob(b"".join(held)) for held in writer.shares),
        )
        with transaction(node.database):
            holding.stage(node, dataset, number, version)
            staged.keep()
        return Added(dataset, number, len(entries) - len(earlier), tuple(problems))


def _write(
    node: Node,
    dataset: bytes,
    folder: Folder,
    writer: SegmentWriter,
    entries: dict[bytes, Entry],
    progress: Progress,
) -> list[Problem]:
    """Archive the files that `entries` lacks, and bring the labels of the others up to date."""
    patients, problems = enrol(node, folder), []
    copies: Counter[tuple[str, bytes]] = Counter()
    for source, data in deidentified(node, folder):
        progress(1)
        if isinstance(data, Problem):
            problems.append(data)
            continue
        # A file is known by its content, so it can be moved or renamed and still is not new.
        patient, digest = patients[source.patient], hashlib.sha256(data).digest()
        copies[source.patient, digest] += 1
        file = Tag.FILE_ID.derive(patient.key, digest, copies[source.patient, digest])
        known = entries.get(file)
        extent = (
            known.extent if known else writer.write(encrypt_file(patient.key, dataset, file, data))
        )
        entries[file] = Entry(file, patient.pseudonym, source.label, patient.split, extent)
    return problems


def _copy(
    node: Node, previous: Dataset, earlier: tuple[Entry, ...], writer: SegmentWriter
) -> dict[bytes, Entry]:
    """Code a version's files again, for other holders."""
    entries = {}
    for entry, data in restore(node, previous, earlier):
        ciphertext = encrypt_file(patient_key(node, entry.patient), previous.id, entry.file, data)
        entries[entry.file] = entry._replace(extent=writer.write(ciphertext))
    return entries


def _named(node: Node, name: str | None, root: Path) -> tuple[bytes, str]:
    """Find a dataset by name, or with no name by its folder. A withdrawn one's name is free again.

    Other members see the name, so it never comes from the folder's, which can be a patient's.
    """
    source = Tag.SOURCE.derive(node.vault.ensure(("sources",)), os.fsencode(root.resolve()))
    known = node.database.execute("SELECT id, name, source FROM datasets").fetchall()
    for id_, known_name, known_source in known:
        same = known_name == name if name else known_source == source
        if same and id_ not in node.state.withdrawn:
            return id_, known_name
    taken = {known_name for _, known_name, _ in known}
    name = name or next(free for n in count(1) if (free := f"dataset-{n}") not in taken)
    id_ = owned_id(node.me, handle := os.urandom(32))
    with transaction(node.database):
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
    voters.sort(key=lambda voter: (voter != node.me, Tag.HOLDER_RANK.hash(dataset, voter)))
    for threshold, holders in CODINGS:
        if len(voters) >= holders:
            return threshold, tuple(voters[:holders])
    raise Refused(
        f"An archive needs three hospitals or trustees to hold it, and there are {len(voters)}.",
        hint="Admit more members first.",
    )


def _require_size(earlier: tuple[Entry, ...], folder: Folder) -> None:
    if len(earlier) + len(folder.sources) > MAX_FILES:
        raise BadInput(f"A dataset holds at most {MAX_FILES:,} files.", hint="Start another.")
    if (classes := len({entry.label for entry in earlier} | set(folder.classes))) > MAX_CLASSES:
        raise BadInput(
            f"There are {classes} different labels, and the limit is {MAX_CLASSES}.",
            hint="Check that the label column is the right one.",
        )
