"""One masked round of ResNet-18's 45 MB at three sites, with no training, beside NVIDIA FLARE's
simulator, which masks and encrypts nothing."""

import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import coprime
from benchmarks.harness import compare, peer_programs, run_peer
from coprime_ml.networks.training import Training

ROUNDS = 5


def run():
    programs = peer_programs("nvflare", "nvflare==2.9.*")
    return compare(ours, lambda: run_peer(programs, "flare_round.py", ROUNDS)["seconds"])


def untrained(self, round_, state, data):
    """All that a hospital does with a model, but for the training."""
    from coprime_ml.networks.model import to_arrays

    self._load(state)
    return state | to_arrays(self._model.shared())


def ours():
    with TemporaryDirectory() as name, coprime.Testnet.create(Path(name, "net")) as testnet:
        coprime.write_phantoms(Path(name, "scans"), 30)
        datasets = [h.datasets.add(Path(name, "scans"), "heads").dataset for h in testnet.hospitals]
        settings = {"rounds": ROUNDS, "side": 32}
        study = testnet.researcher.studies.propose(
            datasets, architecture="resnet18", settings=settings
        )
        for hospital in testnet.hospitals:
            hospital.studies.approve(study, allow_exact=True)
        node, starts = testnet.researcher._node, []
        carry, node.carrier = (
            node.carrier,
            lambda *asked: starts.append(time.perf_counter()) or carry(*asked),
        )
        with patch.object(Training, "train", untrained):
            testnet.researcher.studies.wait(study)
    return median(later - earlier for earlier, later in pairwise(starts[1:]))
