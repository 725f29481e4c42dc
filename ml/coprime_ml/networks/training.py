"""FedAvg and FedProx as rounds of secure sums.

The first round counts the classes and, for a warm start, opens the statistics of a discriminant.
Each later one trains at every hospital and opens the mean change, weighted by images.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coprime_ml.discriminant import Discriminant, solve
from coprime_ml.features import Features
from coprime_ml.networks import averaging
from coprime_ml.networks.architectures import Weights
from coprime_ml.networks.augmentation import augment
from coprime_ml.networks.descent import descend
from coprime_ml.networks.images import Images, require_prepared
from coprime_ml.networks.model import Model, device, fast_arithmetic, fill, head_arrays, to_arrays
from coprime_ml.networks.recipe import Recipe
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import RING, Layout, Statistics

COUNTS, LOSS = "counts", "loss"
"""Beside the model, a state has the cohort's images by class, and the last round's mean loss."""


class Training(Algorithm[Images]):
    """One party's. It holds a model to work in, so two threads must not share it.

    `weights` is called by `start`, and by a hospital only if the body is frozen. `head` and
    `centre` are the recipient's, for a `given` warm start: a discriminant on this body's features
    at length one, which have had the centre taken off and been brought to length one again.
    """

    def __init__(
        self,
        recipe: Recipe,
        parties: int,
        weights: Weights | None = None,
        head: Discriminant | None = None,
        centre: NDArray[Any] | None = None,
    ) -> None:
        if head and recipe.warm_start != "given":
            raise ValueError("A head was given, but the recipe's `warm_start` is not `given`.")
        self.recipe, self.parties, self.rounds = recipe, parties, recipe.total_rounds
        self._weights, self._head, self._centre = weights, head, centre
        self._model = Model(recipe)
        # A full discriminant leans on fine detail, which shifts with each batch's statistics.
        moments = recipe.batch_norm == "frozen" or self._model.architecture.frozen
        self._layout = Layout(self._model.architecture.dimension, len(recipe.classes), moments)

    def start(self) -> Arrays:
        model = Model(self.recipe)
        if not model.architecture.frozen:
            model.load_pretrained(self._weights)
        if self.recipe.warm_start == "given":
            if not self._head:
                raise ValueError("The recipe starts from a head, but none was given.")
            fill(model.head.state_dict(prefix="head."), head_arrays(self._head, self._centre))
        counts = np.zeros(self._layout.classes, np.int64)
        return to_arrays(model.shared()) | {COUNTS: counts, LOSS: np.zeros(1, np.float32)}

    def size(self, round_: int) -> int:
        """A reply starts with its images by class."""
        if not 1 <= round_ <= self.rounds:
            raise ValueError(f"The study has rounds 1 to {self.rounds}, and no round {round_}.")
        if round_ > 1:
            rest = sum(tensor.numel() for tensor in self._model.shared().values()) + 1
        else:
            rest = self._layout.size if self.recipe.warm_start == "solved" else 0
        return self._layout.classes + rest

    def party_noise(self, round_: int) -> int:
        return 0

    def contribute(self, round_: int, state: Arrays, data: Images) -> NDArray[np.int64]:
        reply = np.zeros(self.size(round_), np.int64)
        if not len(data):
            return reply
        counts, rest = np.split(reply, [self._layout.classes])
        counts[:] = self._count(data)
        averaging.require_room(counts, self.parties, "The number of images")
        if round_ > 1:
            after = self.train(round_, state, data)
            share = len(data) / int(state[COUNTS].sum())
            averaging.encode(_averaged(state), after, share, self.parties, rest)
        elif self.recipe.warm_start == "solved":
            self._load(state)
            rest[:] = self._statistics(data).entries
            averaging.require_room(rest, self.parties, "The number of patients")
        return reply

    def absorb(self, round_: int, state: Arrays, total: NDArray[np.int64]) -> Arrays:
        if total.shape != (size := self.size(round_),):
            raise ValueError(f"Round {round_} opens {size:,} integers, not {total.size:,}.")
        counts, rest = np.split(total, [self._layout.classes])
        if round_ > 1:
            # With any other images, the hospitals' shares would not add up to one.
            if not np.array_equal(counts, state[COUNTS]):
                raise ValueError(f"Round {round_} was not answered from the images of round 1.")
            return state | averaging.decode(_averaged(state), rest, self.parties)
        if counts.min() < 0 or not counts.any():
            raise ValueError("The hospitals' counts do not add up to any images to train on.")
        solved = self.recipe.warm_start == "solved"
        head = head_arrays(solve(Statistics(self._layout, rest))) if solved else {}
        return state | head | {COUNTS: counts.copy()}

    def train(self, round_: int, state: Arrays, data: Images) -> Arrays:
        """A hospital's own model and loss after a round of training. They must never leave it."""
        self._load(state)
        counts, model = state[COUNTS], self._model
        if (counts < self._count(data)).any() or counts.max() > RING.capacity:
            raise ValueError("The state's counts cannot be those of a cohort with these images.")
        frozen = self._features(data) if model.architecture.frozen else None

        def features(batch: NDArray[np.intp], rng: np.random.Generator) -> Tensor:
            if frozen is not None:
                return torch.tensor(frozen[batch], device=device())
            images = augment(self.recipe, data.pixels[batch], rng, device())
            with fast_arithmetic():
                return model.features(images)

        loss = descend(model, features, data.labels, counts, round_ - 2)
        return to_arrays(model.shared()) | {LOSS: np.array([loss], np.float32)}

    def _count(self, data: Images) -> NDArray[np.intp]:
        require_prepared(self.recipe, data.pixels)
        if data.labels.min() < 0 or data.labels.max() >= (classes := self._layout.classes):
            raise ValueError("An image's label is not one of the recipe's classes.")
        return np.bincount(data.labels, minlength=classes)

    def _load(self, state: Arrays) -> None:
        counts = torch.zeros(self._layout.classes, dtype=torch.int64)
        fill(self._model.shared() | {COUNTS: counts, LOSS: torch.zeros(1)}, state)

    def _features(self, data: Images) -> Features:
        """The features as training first finds them. A frozen body's are worked out once."""
        model, key = self._model, f"{self.recipe.architecture} {self.recipe.weights}"
        if key in data.features:
            return data.features[key]
        if model.architecture.frozen:
            model.load_pretrained(self._weights)
        model.train()
        with fast_arithmetic():
            found = model.in_batches(
                lambda images: model.features(model.views(images)[0]), data.pixels
            )
        if model.architecture.frozen:
            data.features[key] = found
        return found

    def _statistics(self, data: Images) -> Statistics:
        features = torch.nn.functional.normalize(torch.from_numpy(self._features(data))).numpy()
        # The statistics take only the classes from a spec.
        spec = FeatureSpec.of("pixels", self.recipe.classes)
        return Statistics.of_rows(
            Examples(spec, features, data.labels, data.patients), self._layout
        )


def _averaged(state: Arrays) -> Arrays:
    return {name: array for name, array in state.items() if name != COUNTS}
