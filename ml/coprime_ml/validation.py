"""Multi-site validation: one round that opens each site's confusion matrix and score histograms."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from coprime_ml.facts import Facts
from coprime_ml.metrics import RESAMPLES, Evaluation, Floats, Indices, Tally, middle
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.sums import UNIT, require_room, require_round, require_state, scale

MAX_MODELS = 16
MAX_REPLY = 1 << 20
"""Integers in a reply. Drawing this much noise takes about ten seconds."""

# Bins are narrow around even odds, and widen out to log-odds of sinh(3.7), which is 20.
REACH = 3.7


class ValidationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    bins: int = Field(ge=2, le=256)
    """More bins follow the ROC curve more closely, and each brings its own noise."""

    @classmethod
    def default(cls, facts: Facts) -> Self:
        if not facts.rho:
            return cls(bins=128)
        clarity = facts.patients / (facts.noise * len(facts.spec.classes) * facts.parties)
        return cls(bins=2 * int(np.clip(2 * math.sqrt(clarity), 4, 32)))


@dataclass(frozen=True, eq=False)
class Predictions:
    """What the models say of one site's images."""

    site: int
    """The site's slot, counted from zero."""
    labels: Indices
    patients: Indices
    probabilities: Floats
    """Shaped (model, image, class)."""


@dataclass(frozen=True)
class Validated:
    """One model's results, with each patient counting once.

    The intervals show the noise's error alone, and not that of sampling patients. A class that a
    site has too few patients of to stand out from the noise gets None, and counts in no mean.
    """

    pooled: Evaluation
    sites: tuple[Evaluation, ...]
    noise: float
    """The deviation of the noise in each cell of a site's confusion matrix, in patients."""


class Validation(Algorithm[Predictions]):
    rounds = 1

    def __init__(self, facts: Facts, settings: ValidationSettings, sites: int, models: int) -> None:
        if not 1 <= sites <= facts.parties or not 1 <= models <= MAX_MODELS:
            raise ValueError(
                f"A validation takes from 1 to {MAX_MODELS} models to at most {facts.parties} "
                f"sites, not {models} to {sites}."
            )
        self.facts, self.settings, self.classes = facts, settings, len(facts.spec.classes)
        self.shape = sites, models, self.classes * (self.classes + 2 * settings.bins)
        if self.size(1) > MAX_REPLY:
            raise ValueError(
                f"The validation has {self.size(1):,} counts, and the limit is {MAX_REPLY:,}. "
                "Take fewer models."
            )

    def start(self) -> Arrays:
        return {"counts": np.zeros(0, np.int64)}

    def size(self, round_: int) -> int:
        return math.prod(self.shape)

    def party_noise(self, round_: int) -> int:
        require_round(round_, self.rounds)
        return scale(self.facts, self.facts.rho, vectors=2 * self.shape[1])

    def contribute(self, round_: int, state: Arrays, data: Predictions) -> NDArray[np.int64]:
        require_state(state, self.start())
        sites, models, _ = self.shape
        if not 0 <= data.site < sites:
            raise ValueError(f"There are {sites} sites, so there is no slot {data.site}.")
        if data.probabilities.shape != (models, len(data.labels), self.classes):
            raise ValueError(f"The study has {models} models of {self.classes} classes each.")
        images = np.bincount(data.patients)
        require_room(data.patients, self.facts.parties, self.party_noise(round_))
        # Whole numbers that are rounded down: a patient's images add up to at most UNIT in the
        # confusion matrix, and to at most UNIT/√classes in each class's histogram.
        whole = UNIT // images[data.patients]
        part = math.isqrt(UNIT**2 // self.classes) // images[data.patients]

        bins, reply = self.settings.bins, np.zeros(self.shape, np.int64)
        edges = 1 / (1 + np.exp(-np.sinh(np.linspace(-REACH, REACH, bins + 1)[1:-1])))
        for slot, scores in zip(reply[data.site], data.probabilities, strict=True):
            cells = data.labels, scores.argmax(axis=1), np.searchsorted(edges, scores), bins
            counts = Tally.count(*cells, whole).confusion, Tally.count(*cells, part).histograms
            slot[:] = np.concatenate(counts, axis=None)
        return reply.ravel()

    def absorb(self, round_: int, state: Arrays, total: NDArray[np.int64]) -> Arrays:
        return {"counts": total}

    def result(self, state: Arrays) -> list[Validated]:
        """One for each model."""
        noise = self.party_noise(1) * math.sqrt(self.facts.parties) / UNIT
        return [
            Validated(
                self._evaluate(sites.sum(axis=0), noise * math.sqrt(len(sites))),
                tuple(self._evaluate(site, noise) for site in sites),
                noise,
            )
            for sites in state["counts"].reshape(self.shape).swapaxes(0, 1) / UNIT
        ]

    def _evaluate(self, counts: Floats, noise: float) -> Evaluation:
        def tally(counts: Floats) -> Tally:
            confusion, histograms = np.split(counts, [self.classes**2])
            return Tally(
                confusion.reshape(self.classes, -1), histograms.reshape(self.classes, 2, -1)
            )

        opened = tally(counts)
        present = opened.present(3 * noise * math.sqrt(self.classes))
        # This noise protects nobody. It is added to what is already open, to see how far the
        # figures move, and the seed makes the report repeatable.
        random = np.random.default_rng(0)
        draws = (random.normal(counts, noise) for _ in range(RESAMPLES if noise else 1))
        low, high = middle(tally(draw).figures(present) for draw in draws)
        patients = max(round(opened.confusion.sum()), 0)
        return opened.evaluation(patients, opened.figures(present), low, high)
