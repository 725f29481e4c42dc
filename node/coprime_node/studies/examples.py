"""A dataset's features, computed from the archive and kept encrypted under the patients' keys."""

import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from coprime_ledger.errors import BadInput, Unavailable
from coprime_ledger.state import Dataset
from coprime_ml import features
from coprime_ml.rows import Examples
from coprime_ml.spec import Extractor, FeatureSpec, extractor
from coprime_node.archive.files import patient_key, restore
from coprime_node.archive.manifest import Entry, read_manifest
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.intake.images import render
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.parallel import Progress, in_threads

# Features are saved as they come, so that a restart loses only a second or two of work.
FEATURES_PER_COMMIT = 128


def cohort(node: Node, dataset: Dataset, spec: FeatureSpec, split: Split) -> list[Entry]:
    """The images on one side of the split whose labels are among the spec's classes."""
    entries = read_manifest(node, dataset)
    return [entry for entry in entries if entry.split == split and entry.label in spec.classes]


def examples(
    node: Node, dataset: Dataset, spec: FeatureSpec, split: Split, progress: Progress
) -> Examples:
    entries = cohort(node, dataset, spec, split)
    places = {entry.file: place for place, entry in enumerate(entries)}
    vectors = np.empty((len(entries), spec.dimension), "<f4")
    name = f"{spec.format}/{spec.extractor}/{spec.side}/{spec.weights}"
    context = Tag.FEATURES.context(name)

    def key(entry: Entry) -> bytes:
        return Tag.FEATURES.derive(patient_key(node, entry.patient), entry.file)

    missing = []
    for place, entry in enumerate(entries):
        query = "SELECT ciphertext FROM features WHERE file = ? AND extractor = ?"
        if row := node.database.execute(query, [entry.file, name]).fetchone():
            saved = cipher.decrypt(key(entry), row[0], context, "A saved feature vector")
            vectors[place] = np.frombuffer(saved, "<f4")
        else:
            missing.append(entry)
    progress(len(entries) - len(missing))

    if missing:
        extract = prepare(extractor(spec.extractor))

        def compute(restored: tuple[Entry, bytes]) -> Entry:
            entry, data = restored
            vectors[places[entry.file]] = extract(render(data))
            return entry

        computed = in_threads(compute, restore(node, dataset, missing))
        while batch := list(islice(computed, FEATURES_PER_COMMIT)):
            with transaction(node.database):
                for entry in batch:
                    saved = cipher.encrypt(
                        key(entry), vectors[places[entry.file]].tobytes(), context
                    )
                    query = "INSERT OR IGNORE INTO features VALUES (?, ?, ?)"
                    node.database.execute(query, [entry.file, name, saved])
            progress(len(batch))

    labels = np.array([spec.classes.index(entry.label) for entry in entries], np.intp)
    return Examples(spec, vectors, labels, _numbered([entry.patient for entry in entries]))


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
