"""A dataset's features, computed from the archive and kept encrypted under the patients' keys."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from coprime_ledger.errors import BadInput, Unavailable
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
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.parallel import Progress, in_threads
from coprime_node.records import Record

# Features are saved as they come, so that a restart loses only a second or two of work.
FEATURES_PER_COMMIT = 128


class Selection(Record):
    """A feature spec as one hospital applies it."""

    spec: FeatureSpec
    renames: dict[str, str] = Field(default_factory=dict)
    """From the hospital's class names to the spec's."""

    def cohort(self, entries: Iterable[Entry], split: Split) -> list[Entry]:
        """The usable images on one side of the split that are of the spec's classes."""
        usable = (entry for entry in entries if entry.usable and entry.split == split)
        renamed = (
            entry._replace(label=self.renames.get(entry.label, entry.label)) for entry in usable
        )
        return [entry for entry in renamed if entry.label in self.spec.classes]


def examples(
    node: Node, dataset: Dataset, selection: Selection, split: Split, progress: Progress
) -> Examples:
    """One example for each image, and several for a volume."""
    spec, entries = selection.spec, selection.cohort(read_manifest(node, dataset).entries, split)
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
            try:
                shown = frames(data, spec.slices)
            except BadInput as error:
                raise BadInput(
                    f"File {short(entry.source)} has a bad frame. {error.message}",
                    hint="Drop it with `coprime dataset review`.",
                ) from None
            return entry, np.array(list(map(extract, shown)), "<f4").tobytes()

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

    counts = [len(vectors[entry.file]) // (4 * spec.dimension) for entry in entries]
    joined = np.frombuffer(b"".join(vectors[entry.file] for entry in entries), "<f4")
    labels = np.array([spec.classes.index(entry.label) for entry in entries], np.intp)
    patients = _numbered([entry.patient for entry in entries])
    return Examples(
        spec, joined.reshape(-1, spec.dimension), labels.repeat(counts), patients.repeat(counts)
    )


@cache
def prepare(chosen: Extractor) -> features.Extract:
    """Load an extractor, downloading its weights the first time."""
    return features.load(chosen, _weights(chosen) if chosen.weights else b"")


def _weights(chosen: Extractor) -> bytes:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The hash pins the weights, so there is no need to ask the hub whether a cached copy is new.
    path = try_to_load_from_cache(chosen.repository, "model.safetensors")
    if not isinstance(path, str):
        try:
            path = hf_hub_download(chosen.repository, "model.safetensors")
        except Exception as error:
            raise Unavailable(
                f"The weights of {chosen.repository} could not be downloaded: {error}",
                hint="Fill the Hugging Face cache on a connected machine and copy it to this one, "
                "or use the `pixels` features.",
            ) from error
    weights = Path(path).read_bytes()
    if hashlib.sha256(weights).hexdigest() != chosen.weights:
        raise BadInput(
            f"{path} does not have the hash that the feature spec fixes.",
            hint="Delete it from the cache, and try again.",
        )
    return weights


def _numbered(patients: Sequence[str]) -> NDArray[np.intp]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], np.intp)
