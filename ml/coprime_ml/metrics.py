"""How well probabilities match the true classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

RESAMPLES = 1000
TAIL = 0.025
"""Intervals leave out this much on each side."""


@dataclass(frozen=True)
class Metrics:
    """Fractions, counted by image. A class with no image in the test counts in neither mean."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    """The mean area under each class's ROC curve against the rest. None with only one class."""


@dataclass(frozen=True)
class Interval:
    """A fraction, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Evaluation:
    """Metrics with intervals. Tuples follow the spec's classes. None where cases are lacking."""

    patients: int
    accuracy: Interval | None
    balanced_accuracy: Interval | None
    auc: Interval | None
    sensitivity: tuple[Interval | None, ...]
    specificity: tuple[Interval | None, ...]
    class_auc: tuple[Interval | None, ...]
    confusion: tuple[tuple[float, ...], ...]
    """A row for each true class, and a column for each predicted one."""


@dataclass(frozen=True, eq=False)
class Tally:
    """The counts that every metric is made from."""

    confusion: Floats
    histograms: Floats
    """Shaped (class, 2, bin): that class's scores, first of the other classes, then of its own."""

    @classmethod
    def count(
        cls, labels: Indices, predicted: Indices, binned: Indices, bins: int, weights: NDArray[Any]
    ) -> Self:
        """`binned` has each image's bin for each class, in the order of the scores."""
        classes = binned.shape[1]
        confusion = np.bincount(labels * classes + predicted, weights, classes**2)
        cells = (2 * np.arange(classes) + (labels[:, None] == np.arange(classes))) * bins + binned
        histograms = np.bincount(cells.ravel(), weights.repeat(classes), 2 * classes * bins)
        return cls(
            np.asarray(confusion, float).reshape(classes, -1),
            np.asarray(histograms, float).reshape(classes, 2, -1),
        )

    def present(self, least: float = 0) -> NDArray[np.bool]:
        return np.asarray(self.confusion.sum(axis=1) > least)

    def figures(self, present: NDArray[np.bool]) -> Floats:
        """The fractions in the order of `Evaluation`'s fields, with NaN where cases are lacking."""
        right, cases = self.confusion.diagonal(), self.confusion.sum(axis=1)
        others = present.sum() > present
        negatives, positives = self.histograms[:, 0], self.histograms[:, 1]
        # The chance that a positive outscores a negative, with a tie counting as half.
        wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        area = _ratio(wins, positives.sum(axis=1) * negatives.sum(axis=1), present & others)
        sensitivity = _ratio(right, cases, present)
        alarms = _ratio(self.confusion.sum(axis=0) - right, cases.sum() - cases, others)
        accuracy = _ratio(right.sum(), cases.sum(), present.any())
        means = [_ratio(np.nansum(x), np.isfinite(x).sum(), np.True_) for x in (sensitivity, area)]
        return np.hstack([accuracy, *means, sensitivity, 1 - alarms, area])

    def evaluation(self, patients: int, figures: Floats, low: Floats, high: Floats) -> Evaluation:
        found = [
            None if np.isnan(value) else Interval(value, min(value, below), max(value, above))
            for value, below, above in np.column_stack([figures, low, high]).tolist()
        ]
        classes = len(self.confusion)
        sensitivity, specificity, area = (
            tuple(found[3 + at * classes :][:classes]) for at in range(3)
        )
        confusion = tuple(map(tuple, self.confusion.clip(0).tolist()))
        accuracy, balanced, auc = found[:3]
        return Evaluation(
            patients, accuracy, balanced, auc, sensitivity, specificity, area, confusion
        )


def measure(labels: Indices, probabilities: Floats) -> Metrics:
    tally = tally_of(labels, probabilities)
    accuracy, balanced, auc = tally.figures(tally.present())[:3].tolist()
    return Metrics(accuracy, balanced, None if np.isnan(auc) else auc)


def evaluate(labels: Indices, probabilities: Floats, patients: Indices) -> Evaluation:
    """Count by image, and resample whole patients, because one patient's images err together."""
    tally, ranked = tally_of(labels, probabilities), _ranked(probabilities)
    numbers, patients = np.unique(patients, return_inverse=True)
    # The seed only makes a report repeatable. Nothing here is secret.
    random, count = np.random.default_rng(0), len(numbers)

    def resample() -> Floats:
        times = np.bincount(random.integers(0, count, count), minlength=count)
        again = Tally.count(labels, *ranked, times[patients])
        return again.figures(again.present())

    figures = tally.figures(tally.present())
    low, high = middle(resample() for _ in range(RESAMPLES))
    # Where every resample agrees, as with no errors at all, the bootstrap would claim certainty.
    # The exact binomial bound for that many patients takes its place.
    cases = np.array([len(np.unique(patients[labels == k])) for k in range(len(tally.confusion))])
    fewest = cases[cases > 0].min()
    behind = np.hstack(
        [count, fewest, fewest, cases, count - cases, np.minimum(cases, count - cases)]
    )
    kept, certain = TAIL ** (1 / behind.clip(1)), low == high
    low, high = np.where(certain, low * kept, low), np.where(certain, 1 - (1 - high) * kept, high)
    return tally.evaluation(count, figures, low, high)


def tally_of(labels: Indices, probabilities: Floats) -> Tally:
    """Count each image once, with a bin for each distinct score."""
    if not len(labels):
        raise ValueError("There are no examples to evaluate on.")
    return Tally.count(labels, *_ranked(probabilities), np.ones(len(labels)))


def middle(draws: Iterable[Floats]) -> tuple[Floats, Floats]:
    """The ends of each figure's interval, among the draws in which it has a value."""
    known = [figure[np.isfinite(figure)] for figure in np.array(list(draws)).T]
    low, high = np.array([np.quantile(x, [TAIL, 1 - TAIL]) if len(x) else [0, 1] for x in known]).T
    return low, high


def _ranked(probabilities: Floats) -> tuple[Indices, Indices, int]:
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in probabilities.T])
    return probabilities.argmax(axis=1), ranks, int(ranks.max()) + 1


def _ratio(
    part: Floats | float, whole: Floats | float, known: NDArray[np.bool] | np.bool
) -> Floats:
    """Noised counts can stray outside what a fraction allows."""
    unknown = np.full(np.shape(part), np.nan)
    return np.asarray(np.divide(part, whole, out=unknown, where=known & (whole > 0)).clip(0, 1))
