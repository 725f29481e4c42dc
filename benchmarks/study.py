"""From brain-mri's files to a model of 86% on fold 0, in CPU seconds, beside stock Flower's FedAvg
fine-tuning the same ResNet-18, stopped at the first round that reaches it.

Ours is all that three hospitals and a researcher do: de-identifying, archiving, the ledger, sealing
and an exact blind study. Neither side counts its testing.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import coprime
from benchmarks.harness import compare, peer_programs, real_data, run_peer
from coprime.demo.run import deal

GOAL = 0.86


def run():
    folder, found = real_data("brain-mri"), {}
    programs = peer_programs("timm", "timm", "torch==2.14.1", "torchvision==0.29.1", "flwr==1.42.*")

    def ours():
        with TemporaryDirectory() as name, coprime.Testnet.create(Path(name, "net")) as testnet:
            start, hospitals = sum(os.times()[:4]), testnet.hospitals
            parts = zip(hospitals, deal(coprime.read_folder(folder)), strict=True)
            datasets = [hospital.datasets.add(part, "heads").dataset for hospital, part in parts]
            study = testnet.researcher.studies.propose(datasets, privacy="exact")
            for hospital in hospitals:
                hospital.studies.approve(study, allow_exact=True)
            model = testnet.researcher.studies.result(study)
            seconds = sum(os.times()[:4]) - start
            held_out = coprime.Examples.pool(
                [h.datasets.examples("heads", "test") for h in hospitals]
            )
        found["accuracy"] = round(model.evaluate(held_out).accuracy, 3)
        assert found["accuracy"] >= GOAL
        return seconds

    def peer():
        found["peer"] = run_peer(programs, "flower_fedavg.py", folder, GOAL)
        return found["peer"].pop("seconds")

    return compare(ours, peer, runs=2) | found
