"""Linear classifiers solved from opened statistics. Their settings come from public facts alone.

Solving opens nothing more, so any number of heads from one release cost no further privacy.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coprime_ml.features import Features
from coprime_ml.rows import LABEL_SCALE, SCALE
from coprime_ml.statistics import Statistics

Floats = NDArray[np.float64]

HEADS = {
    "discriminant": "the most often right, where classes are as frequent as in the cohort",
    "balanced": "the discriminant with all classes equally likely, for a rare class's sake",
    "nearest-mean": "the class whose mean is nearest, whatever the second moments say",
    "ridge": "least squares on the labels, which needs second moments",
}

# The covariance is shrunk halfway to a sphere when there are this many features to a patient.
FEATURES_PER_PATIENT = 16

# Without second moments, the spread within a class is taken to lie in this many directions.
# It sets how much a class's frequency counts against the distance to its mean.
EFFECTIVE_DIRECTIONS = 32

# How much the classes' squared distances from the centre are taken to differ, in units of variance.
DISTANCE_SPREAD = 1

MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Discriminant:
    weights: Floats
    bias: Floats

    def probabilities(self, features: Features) -> Floats:
        scores = features @ self.weights.T + self.bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def solve(
    statistics: Statistics,
    noise: float = 0,
    head: str = "discriminant",
    classes: Collection[int] | None = None,
) -> Discriminant:
    """Solve for one of `HEADS`. `noise` is the standard deviation of the noise in each entry.

    Given `classes`, the head chooses among those alone, and the others get no probability.
    """
    layout = statistics.layout
    if head not in HEADS:
        raise ValueError(f"There is no head called {head!r}. Choose {' or '.join(HEADS)}.")
    if head == "ridge" and not layout.moments:
        raise ValueError("A ridge head needs second moments, and this study did not open them.")
    everything = range(layout.classes)
    if classes is not None and not 2 <= len(set(classes)) == len(set(classes) & set(everything)):
        raise ValueError(f"Choose two or more of the study's {layout.classes} classes.")
    wanted = np.isin(everything, list(classes or everything))

    # A class that no hospital has, or that the noise drowns, is never predicted. If that is all of
    # them, the model knows nothing and gives each the same probability.
    present = statistics.counts > noise / (layout.gains[0] * LABEL_SCALE**2)
    weights, bias = np.zeros((layout.classes, layout.dimension)), np.zeros(layout.classes)
    if (present & wanted).any():
        weights[present], bias[present] = _solve(statistics, present, noise, head)
        wanted &= present
    return Discriminant(weights, np.where(wanted, bias, -np.inf))


def _solve(
    statistics: Statistics, present: NDArray[np.bool], noise: float, head: str
) -> tuple[Floats, Floats]:
    layout, counts = statistics.layout, statistics.counts[present]
    means, priors = statistics.sums[present] / counts[:, None], counts / counts.sum()
    errors = (noise / (layout.gains[1] * SCALE * LABEL_SCALE) / counts) ** 2

    centre = priors @ means

    if head == "ridge":
        inverse = _precision(statistics, np.outer(centre, centre), counts.sum(), noise)
        covariances = (means - centre) * priors[:, None]
        slopes = covariances @ inverse
        # Over the variance that is left unexplained, the fitted labels serve as log-odds.
        left = max(1 - priors @ priors - (slopes * covariances).sum(), 0.01)
        gain = max(len(priors) - 1, 1) / left
        return gain * slopes, gain * (priors - slopes @ centre)

    if layout.moments and head != "nearest-mean":
        inverse = _precision(statistics, (means.T * priors) @ means, counts.sum(), noise)
    else:
        # Features have length one, so whatever the means do not explain is spread.
        explained = priors @ ((means**2).sum(axis=1) - layout.dimension * errors)
        variance = float(np.clip(1 - explained, MIN_VARIANCE, 1)) / EFFECTIVE_DIRECTIONS
        inverse = np.eye(layout.dimension) / variance
    slopes, trace = means @ inverse, np.trace(inverse)
    # Noise lengthens each mean by a known amount, most for the rarest class. Left in, that would
    # keep the class from ever being predicted.
    lengths = (slopes * means).sum(axis=1) - trace * errors
    # What is left of it would favour a class at random, so an unsure distance moves to the usual.
    blurs = errors * (1 - 2 * priors) + priors**2 @ errors
    distances = ((slopes - priors @ slopes) * (means - centre)).sum(axis=1) - trace * blurs
    trust = 1 / (1 + 2 * (inverse**2).sum() * (blurs / DISTANCE_SPREAD) ** 2)
    lengths -= (1 - trust) * (distances - distances.mean())
    return slopes, np.log(priors) * (head == "discriminant") - lengths / 2


def _precision(statistics: Statistics, explained: Floats, patients: float, noise: float) -> Floats:
    """Invert the covariance that is left, shrunk for few patients and for the noise."""
    dimension = statistics.layout.dimension
    covariance = statistics.moments / patients - explained
    sphere = max(np.trace(covariance), MIN_VARIANCE) / dimension
    shrinkage = dimension / (dimension + FEATURES_PER_PATIENT * patients)
    variances, axes = np.linalg.eigh(covariance)
    # Noise spreads the eigenvalues by up to twice this much, and makes some negative.
    floor = noise / (statistics.layout.gains[2] * SCALE**2) * math.sqrt(dimension) / patients
    variances = (1 - shrinkage) * variances.clip(0) + shrinkage * sphere + floor
    return np.asarray(axes / variances @ axes.T)
