"""How much the noise will cost a cohort under each method, before any budget is spent."""

import math
from dataclasses import dataclass
from typing import Literal

from coprime_ml.facts import Facts

Method = Literal["blind", "calibrated", "federated"]

# What a method loses to its simpler model alone, and how fast it loses the rest as the noise in a
# class's mean grows. Fitted to measurements; docs/accuracy.md says how far off they are. The
# simplest method to run comes first.
CURVES: dict[Method, tuple[float, float]] = {
    "blind": (0.07, 30),
    "calibrated": (0.04, 20),
    "federated": (0, 10),
}

TOLERANCE = 0.03
"""A simpler method is advised if it loses no more than this beyond the best."""
USELESS = 0.5


@dataclass(frozen=True)
class Advice:
    losses: dict[Method, float]
    """The fraction of the exact model's lead over chance that is lost, in balanced accuracy."""
    method: Method
    chance: float

    @property
    def worthwhile(self) -> bool:
        """If not, the study needs more patients, fewer rare classes or a larger ε."""
        return self.losses[self.method] < USELESS

    def expected(self, method: Method, exact: float = 0.9) -> float:
        """The balanced accuracy to expect, if the model would reach `exact` with no noise."""
        return exact - self.losses[method] * (exact - self.chance)


def advise(facts: Facts) -> Advice:
    """Without `facts.counts` the classes are taken as equal: too hopeful if one is rare."""
    losses = {
        method: 1 - (1 - floor) * math.exp(-rate * facts.class_noise) if facts.rho else 0
        for method, (floor, rate) in CURVES.items()
    }
    if facts.spec.centre:
        losses["blind"] = losses["calibrated"]
    least = min(losses.values())
    method = next(method for method, loss in losses.items() if loss <= least + TOLERANCE)
    return Advice(losses, method, 1 / len(facts.spec.classes))
