"""Calibration: a private centre for the features and, for a large cohort, a private projection.

Most of a feature vector's length is the same in every image, and the noise is scaled to that
length. Once the centre is taken off, the same noise hides far less.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from coprime_ml import sums
from coprime_ml.facts import Facts
from coprime_ml.features import Features, along, unit
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.rows import Examples
from coprime_ml.spec import MAX_DIRECTIONS, FeatureSpec

SPREAD = 0.2
"""How far a patient is taken to lie from the centre. A poor guess only slows the search."""

# A projection pays where `Facts.blur` is below the first. With `Facts.class_noise` above the
# second, a blind study does better to spend that ρ on its rare classes' sums.
CLEAR, CLEAR_CLASSES = 0.04, 0.005
PROJECTION_SHARE = 0.45
DIRECTIONS = 96
WHITENING = 0.4
"""A direction is scaled by its variance to the minus this. At 0.5, all would vary alike."""


class CalibrationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    centre_rounds: int = Field(ge=0, le=16)
    directions: int = Field(default=0, ge=0, le=MAX_DIRECTIONS)
    """0 for no projection."""
    direction_rounds: int = Field(default=2, ge=1, le=8)
    centre_share: float = Field(default=0.5, ge=0.01, le=0.99)
    """The centre's part of ρ, where there are directions too."""

    @classmethod
    def default(cls, facts: Facts) -> Self:
        """`facts.rho` is the calibration's own, as `calibration_rho` gives it."""
        if not _projects(replace(facts, rho=int(facts.rho / PROJECTION_SHARE))):
            return cls(centre_rounds=centre_rounds(facts))
        share = float(np.clip(2.5 * facts.blur, 0.04, 0.2))
        return cls(
            centre_rounds=centre_rounds(replace(facts, rho=math.ceil(share * facts.rho))),
            directions=DIRECTIONS,
            direction_rounds=2 if facts.rho else 4,
            centre_share=round(share, 3),
        )


def calibration_rho(facts: Facts) -> int:
    """How much of `facts.rho` to spend on calibration. The blind study after it takes the rest."""
    share = centre_share(facts) + PROJECTION_SHARE * _projects(facts)
    return math.ceil(share * facts.rho)


def _projects(facts: Facts) -> bool:
    return facts.blur <= CLEAR and facts.class_noise <= CLEAR_CLASSES


def centre_share(facts: Facts) -> float:
    return float(np.clip(1.6 * facts.blur, 0.02, 0.4))


def centre_rounds(facts: Facts) -> int:
    """Each round clips closer than the last, which pays while the error exceeds the spread."""
    return int(np.clip(math.ceil(16 * facts.blur), 2, 6))


class Calibration(Algorithm[Examples]):
    """It takes examples of `facts.spec`, and uses no labels."""

    def __init__(self, facts: Facts, settings: CalibrationSettings) -> None:
        if bool(facts.spec.centre) == bool(settings.centre_rounds):
            raise ValueError("Features need a centre, and one that has been set cannot be moved.")
        if settings.directions > facts.spec.dimension:
            raise ValueError(f"These features have only {facts.spec.dimension} directions.")
        self.facts, self.settings = facts, settings
        first = settings.centre_rounds
        second = settings.direction_rounds * (settings.directions > 0)
        centre = (
            int(facts.rho * settings.centre_share) if first and second else facts.rho * (first > 0)
        )
        self.rhos = divide(facts, centre, first) + divide(facts, facts.rho - centre, second)
        """What each round takes of ρ."""
        self.rounds = len(self.rhos)

    def start(self) -> Arrays:
        dimension, directions = self.facts.spec.dimension, self.settings.directions
        # Any basis will do that misses no direction. It is public, so a seed is no weakness.
        basis = np.random.default_rng(0).standard_normal((dimension, directions), np.float32)
        return {
            "centre": np.zeros(dimension, np.float32),
            "basis": basis,
            "variances": np.ones(directions, np.float32),
        }

    def size(self, round_: int) -> int:
        centring = round_ <= self.settings.centre_rounds
        return self.facts.spec.dimension * (1 if centring else self.settings.directions)

    def party_noise(self, round_: int) -> int:
        sums.require_round(round_, self.rounds)
        return sums.scale(self.facts, self.rhos[round_ - 1])

    def contribute(self, round_: int, state: Arrays, data: Examples) -> NDArray[np.int64]:
        sums.require_state(state, self.start())
        self.require_examples(data, self.party_noise(round_))
        if round_ <= self.settings.centre_rounds:
            reach = np.full((len(data), 1), 1 / self._step(round_)[0])
            return sums.clipped(reach, data.features - state["centre"], data.patients)
        # A step of subspace iteration. The second factor is scaled up to its bound, so the sum
        # stands further above the noise than the covariance itself would.
        centred = self.centred(state, data.features)
        return sums.product(centred, along(centred, state["basis"]), data.patients)

    def absorb(self, round_: int, state: Arrays, total: NDArray[np.int64]) -> Arrays:
        mean = total / (sums.UNIT * self.facts.cohort)
        if round_ > self.settings.centre_rounds:
            matrix = mean.reshape(state["basis"].shape).astype(np.float32)
            basis, variances, _ = np.linalg.svd(matrix, full_matrices=False)
            return state | {"basis": np.ascontiguousarray(basis), "variances": variances}
        radius, trust = self._step(round_)
        centre = state["centre"] + trust * radius * mean
        return state | {"centre": centre.astype(np.float32)}

    def result(self, state: Arrays) -> FeatureSpec:
        """The calibrated spec."""
        if not self.settings.directions:
            return self.centred_spec(state).model_copy(update={"averaged": True})
        if self.facts.spec.centre:
            raise ValueError("A spec that is calibrated already cannot take another projection.")
        relative = relative_variances(state)
        return self.facts.spec.calibrated(state["centre"], state["basis"] * relative**-WHITENING)

    def require_examples(self, data: Examples, noise: int) -> None:
        if data.spec != self.facts.spec:
            raise ValueError("The examples have another feature spec than the study.")
        sums.require_room(data.patients, self.facts.parties, noise)

    def centred_spec(self, state: Arrays) -> FeatureSpec:
        spec = self.facts.spec
        return spec if spec.centre else spec.calibrated(state["centre"])

    def centred(self, state: Arrays, features: Features) -> Features:
        """Features of the study's spec, as `centred_spec` gives them but for its rounding."""
        if self.facts.spec.centre:
            return features
        return unit(features - state["centre"])

    def _step(self, round_: int) -> tuple[float, float]:
        """A round's clipping radius, and the weight of its mean against the centre so far."""
        error, radius, trust, cohort = 1.0, 1.0, 1.0, self.facts.cohort
        for rho in self.rhos[:round_]:
            radius = min(1, math.hypot(error, SPREAD))
            # The second term is what the rounding of the cohort's size does to a mean.
            blur = math.hypot(radius * replace(self.facts, rho=rho).blur, 3 * error / cohort)
            trust = error**2 / (error**2 + blur**2)
            error = blur * math.sqrt(trust)
        return (radius, trust) if self.facts.rho else (2, 1)


def relative_variances(state: Arrays) -> Features:
    """Each direction's variance over the first's. The floor keeps an empty one from blowing up."""
    variances = state["variances"]
    return np.asarray(variances / variances.max(initial=1e-12)).clip(1e-3)


def divide(facts: Facts, rho: int, rounds: int) -> list[int]:
    if facts.rho and rho < rounds:
        raise ValueError(f"The study's ε is too small to divide among {rounds} rounds. Raise it.")
    return [rho // rounds for _ in range(rounds)]


def fit_spec(spec: FeatureSpec, reference: Features, directions: int = DIRECTIONS) -> FeatureSpec:
    """Calibrate on the extractor's vectors of public images, at no cost in privacy.

    The spec gives those images' mean and main directions away, so they must not be patients'.
    """
    if not 0 <= directions <= MAX_DIRECTIONS:
        raise ValueError(f"A projection has from 0 to {MAX_DIRECTIONS} directions.")
    if len(reference) <= max(directions, 1):
        raise ValueError(
            f"{len(reference)} reference images are too few for {directions} directions. "
            "Give more images, or ask for fewer directions."
        )
    each = np.arange(len(reference))
    examples = Examples(spec.raw, reference, np.zeros_like(each), each).under(spec.raw)
    settings = CalibrationSettings(centre_rounds=1, directions=directions, direction_rounds=6)
    calibration = Calibration(Facts(spec.raw, len(reference), rho=0), settings)
    return calibration.result(calibration.rehearse([examples]))
