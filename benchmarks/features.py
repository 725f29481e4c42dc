"""From JPEG files to ResNet-18 features, beside a PyTorch DataLoader loop on the same cores."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import compare, peer_programs, run_peer
from benchmarks.private import images, labelled, select
from coprime_ml.discriminant import solve
from coprime_ml.metrics import measure
from coprime_ml.spec import EXTRACTORS
from coprime_ml.statistics import Statistics
from coprime_node.intake.images import render
from coprime_node.parallel import in_threads
from coprime_node.studies.examples import prepare


def run():
    paths = images("brain-mri")
    programs = peer_programs("timm", "timm", "torch==2.14.1", "torchvision==0.29.1")
    extract, features = prepare(EXTRACTORS["resnet18"]), []

    def ours():
        start = time.perf_counter()
        features[:] = in_threads(lambda path: extract(render(path.read_bytes())), paths)
        return time.perf_counter() - start

    with TemporaryDirectory() as folder:
        listing, output = Path(folder) / "paths.json", Path(folder) / "features.npy"
        listing.write_text(json.dumps(list(map(str, paths))))
        result = compare(
            ours, lambda: run_peer(programs, "timm_loop.py", listing, output)["seconds"]
        )
        theirs = np.load(output)
    return result | {
        "least_cosine": round(float((theirs * features).sum(axis=1).min()), 4),
        "accuracy": accuracy(np.array(features)),
        "peer_accuracy": accuracy(theirs),
    }


def accuracy(features):
    """The exact discriminant's, in %, as the mean of the five folds."""
    (examples, folds), scores = labelled("brain-mri", "resnet18", features), []
    for fold in np.unique(folds):
        head = solve(Statistics.of_rows(select(examples, folds != fold)))
        test = select(examples, folds == fold)
        scores.append(measure(test.labels, head.probabilities(test.features)).accuracy)
    return round(100 * np.mean(scores), 2)
