"""A trained classifier."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.numpy

from coprime._arguments import checked
from coprime_ledger.errors import BadInput
from coprime_ml.discriminant import Discriminant, solve
from coprime_ml.metrics import Metrics, measure
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import Statistics
from coprime_node.disk import Location, write_atomically


@dataclass(frozen=True, eq=False)
class Model:
    spec: FeatureSpec
    statistics: Statistics
    """What the model was solved from. For a study, this is everything that was opened."""
    head: Discriminant
    epsilon: float | None
    """The privacy guarantee for each patient, at δ = 1e-5. None means not private."""
    study: str = ""

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """Train on plaintext examples, with the discriminant that an exact study uses."""
        if not len(examples):
            raise BadInput("There are no examples to train on.")
        statistics = Statistics.of_floats(examples)
        return cls(examples.spec, statistics, solve(statistics), None)

    def evaluate(self, examples: Examples) -> Metrics:
        if examples.spec != self.spec:
            raise BadInput(
                "The examples have other features or classes than the model.",
                hint=f"It takes {self.spec.extractor} features of {', '.join(self.spec.classes)}.",
            )
        with checked():
            return measure(examples.labels, self.head.probabilities(examples.features))

    def save(self, path: Location) -> None:
        """Write a safetensors file. The probabilities are softmax(weights @ features + bias)."""
        arrays = {"statistics": self.statistics.entries, **vars(self.head)}
        about = {"format": 1, "study": self.study, "epsilon": self.epsilon}
        metadata = {"coprime": json.dumps(about | {"spec": self.spec.model_dump()})}
        write_atomically(Path(path), safetensors.numpy.save(arrays, metadata))

    def __repr__(self) -> str:
        privacy = "not private" if self.epsilon is None else f"ε = {self.epsilon:.2f}"
        return f"<Model of {', '.join(self.spec.classes)} on {self.spec.extractor}, {privacy}>"
