"""Whole networks trained by three hospitals, through the rounds that a study runs.

It takes over an hour of CPU. `python -m benchmarks.networks cipher` runs one part.
"""

import json
import random
import sys
import time
from statistics import mean

import numpy as np

from benchmarks.harness import Skipped
from benchmarks.private import HOSPITALS, column, images
from coprime_ml.discriminant import solve
from coprime_ml.metrics import measure
from coprime_ml.networks.images import Images, prepare
from coprime_ml.networks.recipe import Recipe
from coprime_ml.rows import Examples
from coprime_ml.spec import EXTRACTORS, FeatureSpec
from coprime_ml.statistics import Statistics
from coprime_node.intake.images import render
from coprime_node.studies import examples
from coprime_node.studies.weights import pretrained


def run():
    return {part.__name__: part() for part in (whole, cipher, skin, skewed)}


def whole():
    cohort = Cohort("brain-mri")
    return {
        name: over_folds((0, 2), cohort, "resnet18", deal)
        for name, deal in (("federated", evenly), ("pooled", pooled))
    }


def cipher():
    cohort = Cohort("brain-mri")
    folds = {"cryptodl-plain": range(5), "cryptodl": range(5), "cryptodl-raw": [0]}
    return {name: over_folds(folds[name], cohort, name, evenly) for name in folds}


def skin():
    cohort, names = Cohort("skin"), ("efficientnet-b0", "inception-v3-fuzzy-wavelet")
    results = {name: cohort.train(0, name, evenly) for name in names}
    return results | {"discriminant": cohort.discriminant(0)}


def skewed():
    cohort, strategies = Cohort("brain-mri"), ("fedavg", "fedprox")
    return {name: cohort.train(0, "resnet18", by_class, strategy=name) for name in strategies}


def over_folds(folds, cohort, name, deal):
    results = {fold: cohort.train(fold, name, deal) for fold in folds}
    return results | {"accuracy": round(mean(each["accuracy"] for each in results.values()), 4)}


def evenly(turn, label):
    return turn % HOSPITALS


def pooled(turn, label):
    return 0


def by_class(turn, label):
    """A hospital gets four fifths of one class, a fifth of another, and none of the third."""
    return (label + (turn % 5 == 0)) % HOSPITALS


class Cohort:
    def __init__(self, name):
        self.name, self.folds = name, np.array(column(name, "fold"), int)
        self.classes, self.labels = np.unique(column(name, "label"), return_inverse=True)
        self.patients = np.unique(column(name, "patient"), return_inverse=True)[1]

    def each(self, convert):
        return np.array([convert(render(path.read_bytes())) for path in images(self.name)])

    def hospitals(self, fold, deal):
        """Each one's training images. `deal` places a patient, given their turn and their class."""
        training = np.flatnonzero(self.folds != fold)
        patients = sorted(
            dict(zip(self.patients[training], self.labels[training], strict=True)).items()
        )
        random.Random(0).shuffle(patients)
        homes = {patient: deal(turn, label) for turn, (patient, label) in enumerate(patients)}
        home = np.array([homes[patient] for patient in self.patients[training]])
        return [training[home == hospital] for hospital in range(HOSPITALS)]

    def train(self, fold, name, deal, **changes):
        try:
            from coprime_ml.networks.network import Network
            from coprime_ml.networks.training import Training
        except ImportError as error:
            raise Skipped("torch is not installed") from error

        recipe = Recipe.of(name, self.classes.tolist(), int(sum(self.folds != fold)), **changes)
        pixels = self.each(lambda image: prepare(recipe, image))
        parties = [
            Images(pixels[own], self.labels[own], self.patients[own])
            for own in self.hospitals(fold, deal)
        ]
        start = time.process_time()
        state = Training(recipe, HOSPITALS, pretrained).rehearse(parties)
        seconds = time.process_time() - start
        answers = Network(recipe, state, pretrained).probabilities(pixels[self.folds == fold])
        scores = self.scores(fold, answers, seconds)
        print(self.name, fold, name, deal.__name__, changes, scores, file=sys.stderr)
        return scores

    def discriminant(self, fold):
        """What an exact blind study gives with the default features."""
        start, own = time.process_time(), self.folds != fold
        features = self.each(examples.prepare(EXTRACTORS["resnet18"]))
        spec = FeatureSpec.of("resnet18", self.classes.tolist())
        cohort = Examples(spec, features[own], self.labels[own], self.patients[own])
        answers = solve(Statistics.of_rows(cohort)).probabilities(features[~own])
        return self.scores(fold, answers, time.process_time() - start)

    def scores(self, fold, answers, seconds):
        metrics = measure(self.labels[self.folds == fold], answers)
        return {
            "accuracy": round(metrics.accuracy, 4),
            "balanced_accuracy": round(metrics.balanced_accuracy, 4),
            "cpu_seconds": round(seconds),
        }


if __name__ == "__main__":
    for part in sys.argv[1:]:
        print(part, json.dumps(globals()[part](), indent=2), flush=True)
