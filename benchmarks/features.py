"""From JPEG files to ResNet-18 features, beside a PyTorch DataLoader loop on the same cores."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import compare, peer_programs, real_data, run_peer
from coprime_ml.spec import EXTRACTORS
from coprime_node.intake.images import render
from coprime_node.parallel import in_threads
from coprime_node.studies.examples import prepare

IMAGES = 1000


def run():
    paths = sorted((real_data("brain-mri") / "images").iterdir())[:IMAGES]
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
        return result | {"largest_difference": float(np.abs(np.load(output) - features).max())}
