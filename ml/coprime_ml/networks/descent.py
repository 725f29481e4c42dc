"""One hospital's round of gradient descent on its own images."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from coprime_ml.networks.model import Model, batches, device, seeded

# Adam forgets its moments between rounds, and its first steps without them are wild.
WARM_UP = 0.1
# Over this last part of the study, the learning rate falls to zero.
COOL_DOWN = 0.6
# Biases, gains and kernels that start near zero move as if they were this large.
LEAST_SCALE = 0.05


def descend(
    model: Model,
    features: Callable[[NDArray[np.intp], np.random.Generator], Tensor],
    labels: NDArray[np.intp],
    counts: NDArray[np.int64],
    done: int,
) -> float:
    """Train in place, after `done` rounds of training, and return the mean loss.

    `features` runs the body on some of the images. `counts` are the whole cohort's, by class.
    """
    recipe = model.recipe
    rng = np.random.default_rng([recipe.seed, done])
    steps = [each for _ in range(recipe.epochs) for each in batches(len(labels), recipe.batch, rng)]
    criterion = _criterion(np.bincount(labels, minlength=len(counts)), counts, recipe.balance)

    trained = model.head if model.architecture.frozen else model
    parameters = [parameter for parameter in trained.parameters() if parameter.requires_grad]
    anchors = [parameter.detach().clone() for parameter in parameters] if recipe.proximal else []
    optimiser = _optimiser(parameters, recipe.weight_decay)
    model.train()

    total = torch.zeros((), device=device())
    with seeded(int(rng.integers(1 << 32))):
        for step, batch in enumerate(steps):
            progress = (done + step / len(steps)) / recipe.rounds
            warmth = min((step + 1) / (WARM_UP * len(steps)), 1)
            rate = recipe.learning_rate * warmth * min((1 - progress) / COOL_DOWN, 1)
            for group in optimiser.param_groups:
                group["lr"] = rate * group["scale"]
            loss = criterion(model.head(features(batch, rng)), labels[batch])
            loss.backward()  # type: ignore[no-untyped-call]
            for parameter, anchor in zip(parameters, anchors, strict=False):
                if parameter.grad is not None:
                    parameter.grad.add_(parameter.detach() - anchor, alpha=recipe.proximal)
            optimiser.step()
            optimiser.zero_grad()
            total += loss.detach()
    return float(total) / len(steps)


def _optimiser(parameters: list[nn.Parameter], decay: float) -> torch.optim.Optimizer:
    """AdamW, with each kernel's steps in proportion to its weights.

    Pretrained files differ tenfold in how large their weights are, and BatchNorm hides it. This
    way, one learning rate means the same for all of them.
    """
    vectors = [parameter for parameter in parameters if parameter.ndim <= 1]
    groups = [{"params": vectors, "weight_decay": 0, "scale": LEAST_SCALE}]
    for kernel in (parameter for parameter in parameters if parameter.ndim > 1):
        scale = max(float(kernel.detach().square().mean().sqrt()), LEAST_SCALE)
        groups.append({"params": [kernel], "weight_decay": decay, "scale": scale})
    return torch.optim.AdamW(groups, fused=True)


def _criterion(
    own: NDArray[np.intp], everyones: NDArray[np.int64], balance: float
) -> Callable[[Tensor, NDArray[np.intp]], Tensor]:
    """Weighted cross-entropy, with the same best model at every hospital whatever its class mix.

    The scores are offset by how much more common each class is here than in the cohort, so that a
    hospital does not teach the network that the classes which it lacks never occur.
    """
    rarity = np.maximum(everyones, 1.0) ** -balance
    weights, offsets = (
        torch.tensor(values, dtype=torch.float32, device=device())
        for values in (
            rarity / np.average(rarity, weights=everyones),
            np.log((own + 1) / (everyones + 1)),
        )
    )

    def loss(scores: Tensor, labels: NDArray[np.intp]) -> Tensor:
        truth = torch.tensor(labels, dtype=torch.int64, device=device())
        # torch's own mean divides by the batch's weights, and so undoes them in a one-class batch.
        return nn.functional.cross_entropy(
            scores + offsets, truth, weights, reduction="none"
        ).mean()

    return loss
