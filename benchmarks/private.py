"""What privacy costs each method, with three hospitals, over five folds and draws of noise."""

import csv
from dataclasses import astuple, replace
from functools import cache

import numpy as np

from benchmarks import membership
from benchmarks.harness import real_data
from benchmarks.rehearsal import blind, calibrate, descend
from coprime_ml.advice import CURVES, advise
from coprime_ml.facts import Facts
from coprime_ml.metrics import measure
from coprime_ml.privacy import DEFAULT_EPSILON, rho_of
from coprime_ml.rows import Examples
from coprime_ml.spec import EXTRACTORS, FeatureSpec
from coprime_node.intake.images import render
from coprime_node.parallel import in_threads
from coprime_node.studies.examples import prepare

HOSPITALS, DRAWS = 3, 10
HEADS = "discriminant", "balanced"

# Images, features, and whether the hospitals' class mixes differ sharply.
CASES = [
    ("brain-mri", "dinov2-small", False),
    ("brain-mri", "resnet18", False),
    ("chest-xray", "dinov2-small", False),
    ("chest-xray", "resnet18", False),
    ("brain-mri", "dinov2-small", True),
    ("skin", "resnet18", False),
]


def run():
    results = {
        f"{name}/{features}{'/skewed' * skewed}": cross_validate(name, features, skewed)
        for name, features, skewed in CASES
    }
    return results | {"membership": membership.audit(load("brain-mri", "resnet18")[0])}


def cross_validate(name, features, skewed):
    """Means in %. `error` is the standard error that the noise leaves in the mean accuracy."""
    (everything, folds), scores, estimates = load(name, features), {}, []
    for fold in np.unique(folds):
        training, test = select(everything, folds != fold), select(everything, folds == fold)
        facts, hospitals = facts_of(training), deal(training, skewed)
        estimates.append(advise(facts))
        for method, models in train(facts, hospitals).items():
            chances = (head.probabilities(test.under(spec).features) for spec, head in models)
            scores.setdefault(method, []).append(
                [astuple(measure(test.labels, p)) for p in chances]
            )

    def summary(method):
        found = 100 * np.array(scores[method])
        means = found.mean(axis=(0, 1)).round(2).tolist()
        result = dict(zip(("accuracy", "balanced_accuracy", "auc"), means, strict=True))
        if "private" in method:
            result["error"] = round(found[..., 0].mean(axis=0).std(ddof=1) / DRAWS**0.5, 2)
        return result

    results = {method: summary(method) for method in scores}
    exact = results["blind_exact/balanced"]["balanced_accuracy"] / 100
    expected = {m: np.mean([advice.expected(m, exact) for advice in estimates]) for m in CURVES}
    return results | {"expected": {m: round(100 * value, 1) for m, value in expected.items()}}


def train(facts, hospitals):
    exact = replace(facts, rho=0)
    released = {
        "alone": [blind(exact, [hospital], HEADS) for hospital in hospitals],
        "blind_exact": [blind(exact, hospitals, HEADS)],
        "blind_private": [blind(facts, hospitals, HEADS) for _ in range(DRAWS)],
        "calibrated_private": [
            blind(calibrate(facts, hospitals), hospitals, HEADS) for _ in range(DRAWS)
        ],
    }
    models = {
        f"{method}/{head}": [release[at] for release in releases]
        for method, releases in released.items()
        for at, head in enumerate(HEADS)
    }
    return models | {
        "federated_exact": [descend(exact, hospitals)],
        "federated_private": [descend(facts, hospitals) for _ in range(DRAWS)],
    }


@cache
def load(name, features):
    network = prepare(EXTRACTORS[features])
    vectors = in_threads(lambda path: network(render(path.read_bytes())), images(name))
    return labelled(name, features, np.array(list(vectors)))


def images(name):
    return [real_data(name) / file for file in column(name, "file")]


def labelled(name, features, vectors):
    """Every image of a set as an example, and its fold."""
    classes, labels = np.unique(column(name, "label"), return_inverse=True)
    patients = np.unique(column(name, "patient"), return_inverse=True)[1]
    examples = Examples(FeatureSpec.of(features, classes.tolist()), vectors, labels, patients)
    return examples, np.array(column(name, "fold"))


def column(name, heading):
    with (real_data(name) / "labels.csv").open() as file:
        return [row[heading] for row in csv.DictReader(file)]


def select(examples, chosen):
    arrays = examples.features, examples.labels, examples.patients
    return Examples(examples.spec, *(array[chosen] for array in arrays))


def facts_of(examples):
    """Counts rounded to tens, as the catalogue gives them."""
    counts = np.bincount(examples.labels, examples.weights() ** 2)
    rounded = tuple(int(round(count, -1)) for count in counts)
    patients = int(round(counts.sum(), -1))
    return Facts(examples.spec, patients, rho_of(DEFAULT_EPSILON), HOSPITALS, rounded)


def deal(examples, skewed):
    """Evenly, or with nine in ten of each class's patients at one hospital."""
    _, first, patients = np.unique(examples.patients, return_index=True, return_inverse=True)
    turn = np.random.default_rng(0).permutation(len(first))
    homes = examples.labels[first] + (turn % 20 == 0) + 2 * (turn % 20 == 1) if skewed else turn
    return [select(examples, homes[patients] % HOSPITALS == at) for at in range(HOSPITALS)]
