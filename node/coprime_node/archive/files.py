"""A file's own key, which derives from its patient's, and getting files back from their shares."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from coprime_ledger.subjects import Dataset
from coprime_node.archive.manifest import Entry, segment_reader
from coprime_node.archive.segments import Extent
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.node import Node


class Placed(Protocol):
    @property
    def file(self) -> bytes: ...
    @property
    def extent(self) -> Extent: ...


P = TypeVar("P", bound=Placed)


def patient_key(node: Node, pseudonym: str) -> bytes:
    return node.vault["patient", pseudonym]


def file_key(node: Node, dataset: bytes, entry: Entry) -> bytes:
    return Tag.FILE.derive(patient_key(node, entry.patient), dataset, entry.file)


def encrypt_file(key: bytes, dataset: bytes, file: bytes, data: bytes) -> bytes:
    """`key` is the patient's."""
    return cipher.encrypt(
        Tag.FILE.derive(key, dataset, file), data, Tag.FILE.context(dataset, file)
    )


def decrypt_files(
    node: Node, dataset: Dataset, files: Iterable[P], key_of: Callable[[P], bytes]
) -> Iterator[tuple[P, bytes]]:
    """Yield de-identified files, in the order of storage."""
    ordered = sorted(files, key=lambda placed: placed.extent)
    ciphertexts = segment_reader(node, dataset).read([placed.extent for placed in ordered])
    for placed, ciphertext in zip(ordered, ciphertexts, strict=True):
        context = Tag.FILE.context(dataset.id, placed.file)
        yield placed, cipher.decrypt(key_of(placed), ciphertext, context, "An archived file")


def restore(
    node: Node, dataset: Dataset, entries: Iterable[Entry]
) -> Iterator[tuple[Entry, bytes]]:
    """The same for the owner, who derives the keys."""
    return decrypt_files(node, dataset, entries, lambda entry: file_key(node, dataset.id, entry))
