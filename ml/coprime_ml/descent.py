"""A head on frozen features, by gradient descent with each patient's gradient clipped."""

import math
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from coprime_ml import sums
from coprime_ml.calibration import (
    CLEAR,
    Calibration,
    CalibrationSettings,
    centre_rounds,
    centre_share,
    divide,
    relative_variances,
)
from coprime_ml.discriminant import Discriminant, Floats
from coprime_ml.facts import Facts
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.rows import Examples
from coprime_ml.spec import MAX_CLASSES, FeatureSpec

INTERCEPT = 0.15
"""The constant feature that carries the bias. It is small, so that it takes little of the clip."""

DIRECTIONS, EXACT_DIRECTIONS, DIRECTION_SHARE = 16, 64, 0.15
MAX_RATE, EXACT_RATE = 40, 100
"""Longer steps gain nothing, however little noise there is. More damping allows the second."""
SCORE_NOISE = 1.25
"""The rate is set so that all steps together leave this much noise in a class's log-odds."""


class DescentSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    calibration: CalibrationSettings
    """The rounds before the descent. Their directions are damped, and no feature is dropped."""
    calibration_share: float = Field(ge=0, le=0.9)
    steps: int = Field(ge=1, le=200)
    rate: float = Field(gt=0, le=1000)
    """How far a step goes if every patient's gradient is clipped and all of them agree."""
    clip: float = Field(ge=0.01, le=10)
    momentum: float = Field(ge=0, le=0.95)
    class_weights: tuple[Annotated[float, Field(gt=0, le=100)], ...] = Field(
        default=(), max_length=MAX_CLASSES
    )
    """What each class's loss is multiplied by, before the clipping. Empty for no weighting."""
    lift: float = Field(default=0, ge=0, le=4)
    """Clipping undoes much of a weight, so the head's odds are multiplied by it to this power."""

    @classmethod
    def default(cls, facts: Facts) -> Self:
        centre = 0 if facts.spec.centre else centre_share(facts)
        clear = facts.blur <= CLEAR
        # A projection has evened out the directions already.
        damped = clear and not facts.spec.projection
        share = centre + DIRECTION_SHARE * damped
        centring = replace(facts, rho=math.ceil(centre * facts.rho))
        directions = DIRECTIONS if facts.rho else EXACT_DIRECTIONS
        calibration = CalibrationSettings(
            centre_rounds=centre_rounds(centring) if centre else 0,
            directions=directions * damped,
            centre_share=round(centre / share, 3) if centre and damped else 0.5,
        )
        # Under much noise, a few steps in which every gradient is clipped do as well as many.
        steps = int(np.clip(2.8 / math.sqrt(facts.blur), 4, 20)) if facts.rho else 30
        clip, momentum = (0.4, 0.6) if clear else (0.2, 0.3)
        noise = facts.noise / math.sqrt(1 - share) * steps / (facts.cohort * (1 - momentum))
        counts = np.maximum(facts.counts, 5)
        weights = counts.sum() / np.sqrt(counts).sum().clip(1) / np.sqrt(counts)
        return cls(
            calibration=calibration,
            calibration_share=round(share, 3),
            steps=steps,
            rate=float(f"{min(SCORE_NOISE / noise, MAX_RATE):.3g}") if noise else EXACT_RATE,
            clip=clip,
            momentum=momentum,
            class_weights=tuple(weights.clip(0.01, 100).round(3).tolist()),
            lift=1.5,
        )


class Descent(Algorithm[Examples]):
    """It takes examples of `facts.spec`. If that is calibrated already, its centre is kept."""

    def __init__(self, facts: Facts, settings: DescentSettings) -> None:
        classes = len(facts.spec.classes)
        if len(settings.class_weights) not in (0, classes):
            raise ValueError(f"Give a weight for each of the {classes} classes, or for none.")
        self.facts, self.settings = facts, settings
        # A share that rounds to nothing must be refused as too small, and never read as exact.
        rho = max(int(facts.rho * settings.calibration_share), min(facts.rho, 1))
        self.calibration = Calibration(replace(facts, rho=rho), settings.calibration)
        before = self.calibration.rhos
        self.rhos = before + divide(facts, facts.rho - sum(before), settings.steps)
        """What each round takes of ρ."""
        self.rounds = len(self.rhos)
        # A gradient's rows add up to zero. In Helmert's basis for such rows, a reply has one fewer.
        helmert = np.tri(classes - 1, classes) - np.diag(np.arange(1, classes), 1)[:-1]
        self._contrasts: Floats = helmert / np.linalg.norm(helmert, axis=1, keepdims=True)
        self._shape = classes - 1, facts.spec.dimension + 1

    def start(self) -> Arrays:
        zeros = {name: np.zeros(self._shape) for name in ("weights", "velocity")}
        return self.calibration.start() | zeros

    def size(self, round_: int) -> int:
        if round_ <= self.calibration.rounds:
            return self.calibration.size(round_)
        return math.prod(self._shape)

    def party_noise(self, round_: int) -> int:
        sums.require_round(round_, self.rounds)
        return sums.scale(self.facts, self.rhos[round_ - 1])

    def contribute(self, round_: int, state: Arrays, data: Examples) -> NDArray[np.int64]:
        sums.require_state(state, self.start())
        if round_ <= self.calibration.rounds:
            own = {name: state[name] for name in self.calibration.start()}
            return self.calibration.contribute(round_, own, data)
        self.calibration.require_examples(data, self.party_noise(round_))
        centred = self.calibration.centred(state, data.features)
        errors = self._head(state).probabilities(centred)
        errors[np.arange(len(data)), data.labels] -= 1
        if self.settings.class_weights:
            errors *= np.array(self.settings.class_weights)[data.labels, None]
        inputs = np.pad(_damp(state, centred), [(0, 0), (0, 1)], constant_values=INTERCEPT)
        return sums.clipped(errors @ self._contrasts.T / self.settings.clip, inputs, data.patients)

    def absorb(self, round_: int, state: Arrays, total: NDArray[np.int64]) -> Arrays:
        if round_ <= self.calibration.rounds:
            return self.calibration.absorb(round_, state, total)
        gradient = total.reshape(self._shape) / (sums.UNIT * self.facts.cohort)
        velocity = self.settings.momentum * state["velocity"] + gradient
        weights = state["weights"] - self.settings.rate * velocity
        return state | {"weights": weights, "velocity": velocity}

    def result(self, state: Arrays) -> tuple[FeatureSpec, Discriminant]:
        """The head, and the spec whose features it takes."""
        head = self._head(state)
        lift = self.settings.lift * np.log(self.settings.class_weights or 1)
        return self.calibration.centred_spec(state), Discriminant(head.weights, head.bias + lift)

    def _head(self, state: Arrays) -> Discriminant:
        weights = self._contrasts.T @ state["weights"]
        return Discriminant(_damp(state, weights[:, :-1]), INTERCEPT * weights[:, -1])


def _damp(state: Arrays, rows: sums.Reals) -> Floats:
    """Shrink the strongest directions to the size of the weakest among them.

    Steps can then be longer, and the clip is not used up by a few directions. The map is
    symmetric, so it also turns weights on damped features into weights on the features themselves.
    """
    relative = relative_variances(state)
    cut = 1 - np.sqrt(relative.min(initial=1) / relative)
    return np.asarray(rows - (rows @ state["basis"] * cut) @ state["basis"].T)
