"""A linear classifier solved from opened statistics. Its settings come from public facts alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coprime_ml.features import Features
from coprime_ml.rows import LABEL_SCALE, SCALE
from coprime_ml.statistics import Statistics

Floats = NDArray[np.float64]

# The covariance is shrunk halfway to a sphere when there are this many features to a patient.
FEATURES_PER_PATIENT = 4

# Without second moments, the spread within a class is taken to lie in this many directions.
# It sets how much a class's frequency counts against the distance to its mean.
EFFECTIVE_DIRECTIONS = 16

MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Discriminant:
    weights: Floats
    bias: Floats

    def probabilities(self, features: Features) -> Floats:
        scores = features @ self.weights.T + self.bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def solve(statistics: Statistics, noise: float = 0) -> Discriminant:
    """Solve for a classifier. `noise` is the standard deviation of the noise in each entry."""
    # A class that no hospital has, or that the noise drowns, is never predicted. If that is all of
    # them, the model knows nothing and gives each the same probability.
    present = statistics.counts > noise / LABEL_SCALE**2
    dimension = statistics.layout.dimension
    weights, bias = np.zeros((len(present), dimension)), np.zeros(len(present))
    if not present.any():
        return Discriminant(weights, bias)
    counts = statistics.counts[present]
    means = statistics.sums[present] / counts[:, None]
    priors = counts / counts.sum()

    if statistics.layout.moments and not noise:
        covariance = statistics.moments / counts.sum() - (means.T * priors) @ means
        sphere = max(np.trace(covariance), MIN_VARIANCE) / dimension * np.eye(dimension)
        shrinkage = dimension / (dimension + FEATURES_PER_PATIENT * counts.sum())
        slopes = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * sphere, means.T).T
        offsets = (slopes * means).sum(axis=1)
    else:
        # Noise lengthens each mean by a known amount, most for the rarest class. Left in, that
        # would keep the class from ever being predicted.
        lengths = (means**2).sum(axis=1) - dimension * (noise / (SCALE * LABEL_SCALE) / counts) ** 2
        # Features have length one, so whatever the means do not explain is spread.
        variance = float(np.clip(1 - priors @ lengths, MIN_VARIANCE, 1)) / EFFECTIVE_DIRECTIONS
        slopes, offsets = means / variance, lengths / variance

    bias[~present] = -np.inf
    weights[present], bias[present] = slopes, np.log(priors) - offsets / 2
    return Discriminant(weights, bias)
