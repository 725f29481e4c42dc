"""What describes a dataset's version: its secret manifest, its share lists and its public card."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from coprime_ledger.errors import BadInput
from coprime_ledger.state import Dataset
from coprime_ledger.terms import short
from coprime_ml.spec import MAX_CLASS_NAME, MAX_CLASSES
from coprime_node.archive.segments import Extent
from coprime_node.blocks.store import MAX_BLOCK, Cid, split_cids
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.intake.cleaned import Box
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.records import Record

MAX_NAME = 100
MAX_FILES = 2_000_000
MAX_MANIFEST = 2048 * MAX_BLOCK
# Four million shares: 8 TB of files at the least.
MAX_INDEX = 128 * MAX_BLOCK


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


class CatalogueCard(Record):
    """What every member may know about the images that a study could use, rounded to tens."""

    name: str = Field(min_length=1, max_length=MAX_NAME)
    patients: int = Field(ge=0)
    images: dict[Annotated[str, Field(max_length=MAX_CLASS_NAME)], int] = Field(
        max_length=MAX_CLASSES
    )

    @classmethod
    def of(cls, name: str, entries: Sequence[Entry]) -> Self:
        entries = [entry for entry in entries if entry.usable]
        labels = Counter(entry.label for entry in entries)
        return cls(
            name=name,
            patients=round(len({entry.patient for entry in entries}), -1),
            images={label: round(count, -1) for label, count in sorted(labels.items())},
        )


def read_card(node: Node, dataset: Dataset) -> CatalogueCard:
    what = f"The card of dataset {short(dataset.id)}"
    return node.documents.get(dataset.version.card, CatalogueCard, what)


def write_manifest(node: Node, dataset: bytes, number: int, manifest: Manifest) -> Cid:
    key = node.vault.ensure(("manifest", dataset, number))
    plaintext = manifest.to_bytes()
    return node.store.put_blob(
        cipher.encrypt(key, plaintext, Tag.MANIFEST.context(dataset, number))
    )


def read_manifest(node: Node, dataset: Dataset) -> Manifest:
    what = f"The manifest of dataset {short(dataset.id)}"
    key = node.vault["manifest", dataset.id, dataset.number]
    ciphertext = node.store.get_blob(dataset.version.manifest, MAX_MANIFEST)
    context = Tag.MANIFEST.context(dataset.id, dataset.number)
    return Manifest.from_bytes(cipher.decrypt(key, ciphertext, context, what), what)


def read_shares(node: Node, dataset: Dataset) -> list[list[Cid]]:
    """Each holder's shares, in the order of the segments."""
    shares = [split_cids(node.store.get_blob(cid, MAX_INDEX)) for cid in dataset.version.indexes]
    if len(set(map(len, shares))) != 1:
        raise BadInput(f"The share lists of dataset {short(dataset.id)} differ in length.")
    return shares
