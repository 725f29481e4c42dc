"""DLIDIC-SCPS's fuzzy deep network, as a detector of hostile network flows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn

from coprime_ml.papers.training import Descent

RULES, WIDTH, BATCH = 32, 128, 256
RATE, MAX_WORDS = 5e-3, 100
# Chosen on NSL-KDD's training file alone, by holding whole kinds of attack out of training.
SWAPPED, STRANGER_WEIGHT = 0.5, 0.1


@dataclass(frozen=True, eq=False)
class Flows:
    numbers: NDArray[np.float32]
    words: NDArray[np.str_]
    """The fields that name something, such as the protocol."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: NDArray[np.intp] | slice) -> Self:
        return type(self)(self.numbers[chosen], self.words[chosen])


class FuzzyNetwork(nn.Module):
    """Fuzzy rules beside a deep branch, joined by a fusion layer. It gives an attack's log-odds."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, numbers: int, vocabulary: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        inputs = numbers + sum(map(len, vocabulary))
        self.register_buffer("mean", torch.zeros(numbers))
        self.register_buffer("deviation", torch.ones(numbers))
        self.centres = nn.Parameter(torch.zeros(RULES, inputs))
        self.log_widths = nn.Parameter(torch.zeros(RULES, inputs))
        self.deep = nn.Sequential(
            nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        )
        self.fusion = nn.Sequential(nn.Linear(RULES + WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def inputs(self, flows: Flows) -> Tensor:
        """Standardised logarithms, and one input for each known word."""
        numbers = (torch.from_numpy(flows.numbers).log1p() - self.mean) / self.deviation
        known = zip(flows.words.T, self.vocabulary, strict=True)
        hot = [torch.from_numpy(column[:, None] == np.array(words)) for column, words in known]
        return torch.cat([numbers, *hot], 1)

    def forward(self, x: Tensor) -> Tensor:
        # A rule is the product of a Gaussian membership for each input. A hundred such factors
        # underflow, so they are added as logarithms, and the geometric mean is passed on.
        sharpness = (-2 * self.log_widths).exp()
        distance = x**2 @ sharpness.T - 2 * x @ (self.centres * sharpness).T
        rules = (-(distance + (self.centres**2 * sharpness).sum(1)) / x.shape[1]).exp()
        odds: Tensor = self.fusion(torch.cat([rules, self.deep(x)], 1))
        return odds[:, 0]

    @torch.no_grad()
    def probabilities(self, flows: Flows) -> NDArray[np.float32]:
        pieces = (flows[at : at + 16 * BATCH] for at in range(0, len(flows), 16 * BATCH))
        return torch.cat([self(self.inputs(piece)).sigmoid() for piece in pieces]).numpy()


def strangers(normal: Flows, count: int) -> Flows:
    """Normal flows with some fields taken from others: what no honest program sends.

    Trained as attacks, they close the boundary around normal traffic, so that an attack of a kind
    that the training file lacks is not passed by default.
    """
    base = torch.randint(len(normal), (count, 1))

    def mixed(fields: NDArray[Any]) -> NDArray[Any]:
        shape = count, fields.shape[1]
        rows = torch.where(torch.rand(shape) < SWAPPED, torch.randint(len(normal), shape), base)
        return np.take_along_axis(fields, rows.numpy(), 0)

    return Flows(mixed(normal.numbers), mixed(normal.words))


def train(flows: Flows, attacks: NDArray[np.bool], steps: int, *, wary: bool) -> FuzzyNetwork:
    """A `wary` network also learns from `strangers`, which the paper's does not."""
    counted = (Counter(column.tolist()).most_common(MAX_WORDS) for column in flows.words.T)
    network = FuzzyNetwork(flows.numbers.shape[1], [[word for word, _ in c] for c in counted])
    logarithms = torch.from_numpy(flows.numbers).log1p()
    network.mean, network.deviation = logarithms.mean(0), logarithms.std(0).clamp(min=0.1)
    inputs, wanted = network.inputs(flows), torch.from_numpy(attacks).float()
    network.centres.data = inputs[torch.randint(len(flows), (RULES,))]
    odd = network.inputs(strangers(flows[np.flatnonzero(~attacks)], min(32 * steps, 50_000)))
    descent = Descent(network.parameters(), RATE, steps)
    for _ in range(steps):
        batch = torch.randint(len(flows), (BATCH,))
        odds = network(torch.cat([inputs[batch], odd[torch.randint(len(odd), (BATCH // 4,))]]))
        loss = nn.functional.binary_cross_entropy_with_logits(odds[:BATCH], wanted[batch])
        descent.step(loss + wary * STRANGER_WEIGHT * nn.functional.softplus(-odds[BATCH:]).mean())
    return network


def boosted_trees(
    network: FuzzyNetwork, flows: Flows, attacks: NDArray[np.bool], rounds: int, *, wary: bool
) -> Callable[[Flows], NDArray[np.float32]]:
    """The baseline, on the network's inputs, and if `wary` with strangers of the same weight."""
    parts = [flows, *[strangers(flows[np.flatnonzero(~attacks)], len(flows))] * wary]
    inputs = torch.cat([*map(network.inputs, parts)]).numpy()
    real = np.arange(len(inputs)) < len(flows)
    trees = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False, random_state=0)
    trees.fit(inputs, np.resize(attacks, len(inputs)) | ~real, np.where(real, 1, STRANGER_WEIGHT))
    return lambda others: trees.predict_proba(network.inputs(others).numpy())[:, 1]
