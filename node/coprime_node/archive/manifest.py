"""What describes a dataset's version: its secret manifest, its share lists and its public card."""

from collections import Counter
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import short
from coprime_ml.spec import MAX_CLASS_NAME, MAX_CLASSES
from coprime_node.archive.segments import Extent, SegmentReader
from coprime_node.blocks.store import MAX_BLOCK, Cid, split_cids
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.cleaned import MODALITY, Box
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.records import Record

MAX_NAME, MAX_DESCRIPTION = 100, 2000
MAX_MODALITIES = 64
MAX_FILES = 2_000_000
MAX_MANIFEST = 2048 * MAX_BLOCK
# Four million shares: 8 TB of files at the least.
MAX_INDEX = 128 * MAX_BLOCK


Modality = Annotated[str, Field(pattern=f"^({MODALITY})?$")]


class Entry(NamedTuple):
    file: bytes
    source: bytes
    """The id that the file arrived with. Masking gives it another `file`."""
    patient: str
    """The patient's pseudonym."""
    label: str
    """Empty while it waits for one."""
    split: Split
    extent: Extent
    keys: tuple[bytes, ...]
    """Keyed hashes of what a later label can know it by."""
    hold: str
    """Why it awaits a steward. A held file enters no seal, study or grant."""
    device: str
    cleared: bool
    """Whether a grant may include it: a steward released it, or it is DICOM with no hold."""
    frames: int
    modality: str
    """Empty unless the file says."""

    @property
    def usable(self) -> bool:
        return bool(self.label and self.frames) and not self.hold


class Review(NamedTuple):
    action: Literal["release", "mask", "drop"]
    sources: tuple[bytes, ...]
    boxes: tuple[Box, ...]
    steward: str
    time: int


class Manifest(Record):
    entries: tuple[Entry, ...]
    reviews: tuple[Review, ...] = ()
    description: str = Field(default="", max_length=MAX_DESCRIPTION)
    modality: Modality = ""
    """Of the files that do not say."""
    barred: tuple[str, ...] = ()
    """The hospital's erased patients, for a home that is restored from a backup that lacks them."""


class CatalogueCard(Record):
    """What every member may know about the images that a study could use, rounded to tens."""

    name: str = Field(min_length=1, max_length=MAX_NAME)
    patients: int = Field(ge=0)
    held_out: int = Field(default=0, ge=0)
    images: dict[Annotated[str, Field(max_length=MAX_CLASS_NAME)], int] = Field(
        max_length=MAX_CLASSES
    )

    description: str = Field(default="", max_length=MAX_DESCRIPTION)
    modalities: tuple[Modality, ...] = Field(default=(), max_length=MAX_MODALITIES)
    megabytes: int = Field(default=0, ge=0)
    grantable: int = Field(default=0, ge=0)
    """The files that need no review before a grant."""

    @classmethod
    def of(cls, name: str, manifest: Manifest) -> Self:
        entries = [entry for entry in manifest.entries if entry.usable]
        labels = Counter(entry.label for entry in entries)
        modalities = Counter(
            e.modality or manifest.modality for e in manifest.entries if not e.hold
        )
        del modalities[""]
        return cls(
            name=name,
            patients=round(len({entry.patient for entry in entries}), -1),
            held_out=round(len({entry.patient for entry in entries if entry.split == "test"}), -1),
            images={label: round(count, -1) for label, count in sorted(labels.items())},
            description=manifest.description,
            modalities=tuple(sorted(code for code, _ in modalities.most_common(MAX_MODALITIES))),
            megabytes=round(sum(entry.extent.length for entry in entries) // 10**6, -1),
            grantable=round(sum(entry.cleared for entry in manifest.entries), -1),
        )


def read_card(node: Node, dataset: Dataset) -> CatalogueCard:
    """A retired version's card has been deleted, so the latest speaks for it."""
    if node.state.is_retired(dataset.id, dataset.number):
        dataset = node.state.dataset(dataset.id)
    what = f"The card of dataset {short(dataset.id)}"
    return node.documents.get(dataset.version.card, CatalogueCard, what)


def encrypt_manifest(node: Node, dataset: bytes, number: int, manifest: Manifest) -> bytes:
    if number == 1:
        node.vault.ensure(("manifest", dataset, 1))
    context = Tag.MANIFEST.context(dataset, number)
    return cipher.encrypt(_key(node, dataset, number), manifest.to_bytes(), context)


def stored_manifest(node: Node, dataset: Dataset) -> Manifest:
    what = f"The manifest of dataset {short(dataset.id)}"
    key = _key(node, dataset.id, dataset.number)
    ciphertext = node.store.get_blob(dataset.version.manifest, MAX_MANIFEST)
    context = Tag.MANIFEST.context(dataset.id, dataset.number)
    return Manifest.from_bytes(cipher.decrypt(key, ciphertext, context, what), what)


def read_manifest(node: Node, dataset: Dataset) -> Manifest:
    return readable(node, stored_manifest(node, dataset))


def readable(node: Node, manifest: Manifest) -> Manifest:
    """Without the files of patients whose keys are gone."""
    enrolled = {
        pseudonym for (pseudonym,) in node.database.execute("SELECT pseudonym FROM patients")
    }
    entries = tuple(entry for entry in manifest.entries if entry.patient in enrolled)
    return manifest.model_copy(update={"entries": entries})


def has_manifest_key(node: Node, dataset: Dataset) -> bool:
    return bool(_stored_keys(node, dataset.id, dataset.number))


def retired_manifest_keys(node: Node, dataset: bytes) -> list[int]:
    return _stored_keys(node, dataset, node.state.retired.get(dataset, 0))


def retire_manifest_keys(node: Node, dataset: bytes) -> None:
    """Move the dataset's one stored key past the retired versions."""
    with transaction(node.database):
        for number in retired_manifest_keys(node, dataset):
            first = node.state.retired[dataset] + 1
            node.vault["manifest", dataset, first] = _key(node, dataset, first)
            node.vault.destroy(("manifest", dataset, number))


def _stored_keys(node: Node, dataset: bytes, last: int) -> list[int]:
    return [number for number in range(1, last + 1) if ("manifest", dataset, number) in node.vault]


def _key(node: Node, dataset: bytes, number: int) -> bytes:
    """Each version's key gives the next one's, so an old backup opens a new manifest."""
    if not (stored := _stored_keys(node, dataset, number)):
        retired = node.state.is_retired(dataset, number)
        why = "an erasure retired it" if retired else "the backup that was restored is older"
        raise Refused(f"Version {number} of dataset {short(dataset)} cannot be read: {why}.")
    key = node.vault["manifest", dataset, stored[-1]]
    for _ in range(stored[-1], number):
        key = Tag.MANIFEST_RATCHET.derive(key)
    return key


def read_shares(node: Node, dataset: Dataset) -> list[list[Cid]]:
    """Each holder's shares, in the order of the segments."""
    shares = [split_cids(node.store.get_blob(cid, MAX_INDEX)) for cid in dataset.version.indexes]
    if len(set(map(len, shares))) != 1:
        raise BadInput(f"The share lists of dataset {short(dataset.id)} differ in length.")
    return shares


def segment_reader(node: Node, dataset: Dataset) -> SegmentReader:
    names = [node.state.members[holder].name for holder in dataset.version.holders]
    return SegmentReader(node.store, dataset.version.threshold, read_shares(node, dataset), names)
