"""How well probabilities match the true classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Metrics:
    """Fractions, counted by image. A class with no image in the test counts in neither mean."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    """The mean area under each class's ROC curve against the rest. None with only one class."""


def measure(labels: NDArray[np.intp], probabilities: NDArray[np.float64]) -> Metrics:
    if not len(labels):
        raise ValueError("There are no examples to evaluate on.")
    right = probabilities.argmax(axis=1) == labels
    classes = np.unique(labels)
    areas = [_area(labels == k, probabilities[:, k]) for k in classes if len(classes) > 1]
    return Metrics(
        accuracy=float(right.mean()),
        balanced_accuracy=float(np.mean([right[labels == k].mean() for k in classes])),
        auc=float(np.mean(areas)) if areas else None,
    )


def _area(positive: NDArray[np.bool], scores: NDArray[np.float64]) -> float:
    """The chance that a positive outscores a negative, with a tie counting as half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], "left")
    not_above = np.searchsorted(negatives, scores[positive], "right")
    return float((below + not_above).mean() / (2 * len(negatives)))
