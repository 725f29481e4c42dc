"""A file's own key, which derives from its patient's, and getting files back from their shares."""

from collections.abc import Iterable, Iterator

from coprime_ledger.state import Dataset
from coprime_node.archive.manifest import Entry, read_shares
from coprime_node.archive.segments import SegmentReader
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.node import Node


def patient_key(node: Node, pseudonym: str) -> bytes:
    return node.vault["patient", pseudonym]


def encrypt_file(key: bytes, dataset: bytes, file: bytes, data: bytes) -> bytes:
    """`key` is the patient's."""
    return cipher.encrypt(
        Tag.FILE.derive(key, dataset, file), data, Tag.FILE.context(dataset, file)
    )


def restore(
    node: Node, dataset: Dataset, entries: Iterable[Entry]
) -> Iterator[tuple[Entry, bytes]]:
    """Yield the de-identified files of some of a manifest's entries, in the order of storage."""
    version = dataset.version
    names = [node.state.members[holder].name for holder in version.holders]
    reader = SegmentReader(node.store, version.threshold, read_shares(node, dataset), names)
    ordered = sorted(entries, key=lambda entry: entry.extent)
    for entry, ciphertext in zip(ordered, reader.read([e.extent for e in ordered]), strict=True):
        key = Tag.FILE.derive(patient_key(node, entry.patient), dataset.id, entry.file)
        context = Tag.FILE.context(dataset.id, entry.file)
        yield entry, cipher.decrypt(key, ciphertext, context, "An archived file")
