"""The classifier that the tuners tune: softmax regression on partly whitened features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from coprime_ml.discriminant import Discriminant
from coprime_ml.rows import Examples
from coprime_ml.search import Points

STEPS, MOMENTUM = 60, 0.9
VALIDATION = 4
"""One in this many of each class's patients validates."""


@dataclass(frozen=True)
class Settings:
    rate: float
    decay: float
    whitening: float
    """From 0, which leaves the features as they are, to 1, which evens out their spread."""
    class_balance: float
    """From 0, where every image counts the same, to 1, where every class does."""
    patient_balance: float
    """The same, for patients."""

    @classmethod
    def at(cls, point: Points) -> Self:
        rate, decay, *others = map(float, point)
        return cls(10 ** (4 * rate - 1.5), 10 ** (5 * decay - 6), *others)


class Trainer:
    """Finds the features' axes once, for all the settings that are tried on them."""

    def __init__(self, examples: Examples) -> None:
        self._examples, self._mean = examples, examples.features.mean(axis=0)
        centred = examples.features - self._mean
        spread, self._axes = np.linalg.eigh(centred.T @ centred / len(examples))
        # The floor keeps an axis on which nothing varies from being blown up.
        self._spread = spread + 0.01 * spread.mean() + 1e-12
        self._turned = centred @ self._axes

    def fit(self, settings: Settings) -> Discriminant:
        x, labels, patients = self._turned, self._examples.labels, self._examples.patients
        gain = self._spread ** (-settings.whitening / 2)
        gain /= np.sqrt(gain**2 @ self._spread)
        share = np.bincount(patients)[patients] ** -settings.patient_balance
        share *= np.bincount(labels, share)[labels] ** -settings.class_balance
        share = (share / share.sum()).astype(np.float32)
        wanted = np.eye(len(self._examples.spec.classes), dtype=np.float32)[:, labels]
        weights, velocity = np.zeros((2, len(wanted), x.shape[1]), np.float32)
        bias = np.log(wanted @ share + 1e-9)
        for _ in range(STEPS):
            scores = (weights * gain) @ x.T + bias[:, None]
            odds = np.exp(scores - scores.max(axis=0))
            error = (odds / odds.sum(axis=0) - wanted) * share
            velocity = MOMENTUM * velocity + (error @ x) * gain
            weights = (weights - settings.rate * velocity) / (1 + settings.rate * settings.decay)
            bias -= 2 * error.sum(axis=1)
        slopes = ((weights * gain) @ self._axes.T).astype(np.float64)
        return Discriminant(slopes, bias - slopes @ self._mean)


def balanced_loss(head: Discriminant, examples: Examples) -> float:
    """The log loss, with every class counting the same. Unlike accuracy, it has no flat steps."""
    right = head.probabilities(examples.features)[np.arange(len(examples)), examples.labels]
    losses = -np.log(right + 1e-12)
    return float(np.mean([losses[examples.labels == k].mean() for k in np.unique(examples.labels)]))


def split(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """Examples to fit and examples to validate on, with no patient in both."""
    patients, first = np.unique(examples.patients, return_index=True)
    random, classes = np.random.default_rng(seed), examples.labels[first]
    aside = [random.permutation(patients[classes == k])[1::VALIDATION] for k in np.unique(classes)]
    if sum(len(chosen) > 0 for chosen in aside) < 2:
        raise ValueError("Tuning needs two classes that each have two training patients or more.")
    validates = np.isin(examples.patients, np.concatenate(aside))
    return _part(examples, ~validates), _part(examples, validates)


def _part(whole: Examples, chosen: NDArray[np.bool]) -> Examples:
    return Examples(
        whole.spec, whole.features[chosen], whole.labels[chosen], whole.patients[chosen]
    )
