"""The whole demo on each of five patient-disjoint folds, and the mean of each model's scores."""

import csv
from statistics import mean
from tempfile import TemporaryDirectory

import coprime
from benchmarks.harness import real_data

MODELS = "blind_private", "blind_exact", "plaintext"


def run():
    return {
        f"{name}/{features}": cross_validate(real_data(name), features)
        for name in ("chest-xray", "brain-mri")
        for features in ("resnet18", "pixels")
    }


def cross_validate(root, features):
    with (root / "labels.csv").open() as labels:
        folds = {row["patient"]: row["fold"] for row in csv.DictReader(labels)}
    folder, reports = coprime.read_folder(root), []
    for held_out in sorted(set(folds.values())):
        splits = {
            patient: "test" if fold == held_out else "train" for patient, fold in folds.items()
        }
        with TemporaryDirectory() as keep:
            report = coprime.run_demo(folder.select(splits), features=features, keep=keep)
        assert report.ok, "one of the demo's checks failed"
        reports.append(report.to_json())
    return {
        metric: {"alone": round(mean(s for r in reports for s in r[metric]["alone"]), 4)}
        | {model: round(mean(report[metric][model] for report in reports), 4) for model in MODELS}
        for metric in ("accuracy", "balanced_accuracy", "auc")
    }
