"""What is public about a study. Every setting is chosen from this, so choosing costs no privacy."""

import math
from dataclasses import dataclass

from coprime_ml.privacy import RHO_UNIT
from coprime_ml.spec import FeatureSpec

MIN_PARTIES = 3


@dataclass(frozen=True)
class Facts:
    spec: FeatureSpec
    patients: int
    """The cohort's size, as the catalogue rounds it."""
    rho: int
    """In millionths. 0 means exact."""
    parties: int = MIN_PARTIES
    counts: tuple[int, ...] = ()
    """The catalogue's count for each of the spec's classes, if known. Only their ratios matter."""

    def __post_init__(self) -> None:
        if self.parties < MIN_PARTIES:
            raise ValueError(f"A roster needs {MIN_PARTIES} or more parties, not {self.parties}.")
        if min(self.patients, self.rho, *self.counts) < 0:
            raise ValueError("Neither ρ nor a number of patients can be negative.")
        if len(self.counts) not in (0, len(self.spec.classes)):
            raise ValueError(f"Give a count for each of the {len(self.spec.classes)} classes.")

    @property
    def noise(self) -> float:
        """The deviation of all parties' noise in a sum that takes all of ρ, in patients."""
        if not self.rho:
            return 0
        return math.sqrt(RHO_UNIT / (2 * self.rho) * self.parties / (self.parties - 1))

    @property
    def cohort(self) -> int:
        """A size to divide by. A count that was rounded to zero stands for a few patients."""
        return max(self.patients, 5)

    @property
    def blur(self) -> float:
        """The length of the error in a mean feature vector that takes all of ρ."""
        return self.noise * math.sqrt(self.spec.dimension) / self.cohort

    @property
    def class_noise(self) -> float:
        """The deviation of each number of a class's mean, averaged over the classes."""
        ratios = [max(count, 5) for count in self.counts or [1] * len(self.spec.classes)]
        return self.noise / self.cohort * sum(sum(ratios) / x for x in ratios) / len(ratios)
