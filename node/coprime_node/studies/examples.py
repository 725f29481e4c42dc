"""A dataset's features, computed from the archive and kept encrypted under the patients' keys."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from pydantic import Field

from coprime_ledger.errors import BadInput
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import short
from coprime_ml import features
from coprime_ml.rows import Examples
from coprime_ml.spec import Extractor, FeatureSpec, extractor
from coprime_node.archive.files import patient_key, restore
from coprime_node.archive.manifest import Entry, read_manifest
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.images import frames
from coprime_node.node import Node
from coprime_node.parallel import Progress, in_threads
from coprime_node.records import Record
from coprime_node.studies.weights import pretrained

# Features are saved as they come, so that a restart loses only a second or two of work.
FEATURES_PER_COMMIT = 128


Side = Literal["train", "test", "all"]


class Selection(Record):
    """A feature spec as one hospital applies it."""

    spec: FeatureSpec
    renames: dict[str, str] = Field(default_factory=dict)
    """From the hospital's class names to the spec's."""
    left_out: frozenset[str] = frozenset()
    """Patients whose budget is gone."""

    def cohort(self, entries: Iterable[Entry], side: Side) -> list[Entry]:
        """The usable images on one side of the split that are of the spec's classes."""
        usable = (
            e
            for e in entries
            if e.usable and side in (e.split, "all") and e.patient not in self.left_out
        )
        renamed = (
            entry._replace(label=self.renames.get(entry.label, entry.label)) for entry in usable
        )
        return [entry for entry in renamed if entry.label in self.spec.classes]


def examples(
    node: Node, dataset: Dataset, selection: Selection, side: Side, progress: Progress
) -> Examples:
    """One example for each image, and several for a volume."""
    spec, entries = selection.spec, selection.cohort(read_manifest(node, dataset).entries, side)
    name = f"{spec.format}/{spec.extractor}/{spec.side}/{spec.weights}/{spec.slices}"
    context = Tag.FEATURES.context(name)

    def key(entry: Entry) -> bytes:
        return Tag.FEATURES.derive(patient_key(node, entry.patient), entry.file)

    vectors = {}
    for entry in entries:
        query = "SELECT ciphertext FROM features WHERE file = ? AND extractor = ?"
        if row := node.database.execute(query, [entry.file, name]).fetchone():
            vectors[entry.file] = cipher.decrypt(
                key(entry), row[0], context, "A saved feature vector"
            )
    progress(len(vectors))

    if missing := [entry for entry in entries if entry.file not in vectors]:
        extract = prepare(extractor(spec.extractor))

        def compute(restored: tuple[Entry, bytes]) -> tuple[Entry, bytes]:
            entry, data = restored
            pictures = shown(entry, data, spec.slices)
            return entry, np.array(list(map(extract, pictures)), "<f4").tobytes()

        computed = in_threads(compute, restore(node, dataset, missing))
        while batch := list(islice(computed, FEATURES_PER_COMMIT)):
            with transaction(node.database):
                for entry, vector in batch:
                    vectors[entry.file] = vector
                    row = (
                        entry.file,
                        name,
                        entry.patient,
                        cipher.encrypt(key(entry), vector, context),
                    )
                    node.database.execute("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", row)
            progress(len(batch))

    counts = [len(vectors[entry.file]) // (4 * spec.raw_dimension) for entry in entries]
    joined = np.frombuffer(b"".join(vectors[entry.file] for entry in entries), "<f4")
    raw = Examples(
        spec.raw, joined.reshape(-1, spec.raw_dimension), *labelled(spec, entries, counts)
    )
    return raw.under(spec)


@cache
def prepare(chosen: Extractor) -> features.Extract:
    """Load an extractor, downloading its weights the first time."""
    return features.load(chosen, pretrained(chosen.repository, chosen.weights))


def labelled(
    spec: FeatureSpec, entries: Sequence[Entry], counts: Sequence[int]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The class and the patient, as numbers, of each image that these files give."""
    numbers: dict[str, int] = {}
    patients = [numbers.setdefault(entry.patient, len(numbers)) for entry in entries]
    labels = [spec.classes.index(entry.label) for entry in entries]
    return np.array(labels, np.intp).repeat(counts), np.array(patients, np.intp).repeat(counts)


def shown(entry: Entry, data: bytes, slices: int) -> list[Image]:
    try:
        return frames(data, slices)
    except BadInput as error:
        raise BadInput(
            f"File {short(entry.source)} has a bad frame. {error.message}",
            hint="Drop it with `coprime dataset review`.",
        ) from None
