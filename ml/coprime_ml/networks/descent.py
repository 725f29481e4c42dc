"""One hospital's round of gradient descent on its own images."""

from collections.abc import Callable
from math import cos, pi

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from coprime_ml.networks.model import Model, device, seeded

# Adam forgets its moments between rounds, and its first steps without them are wild.
WARM_UP = 0.15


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
    # BatchNorm needs two images to a batch, so a lone one goes in twice.
    everyone = np.arange(max(len(labels), 2)) % len(labels)
    per_epoch = min(-(-len(everyone) // recipe.batch), len(everyone) // 2)
    batches = [
        np.sort(batch)
        for _ in range(recipe.epochs)
        for batch in np.array_split(rng.permutation(everyone), per_epoch)
    ]
    criterion = _criterion(np.bincount(labels, minlength=len(counts)), counts, recipe.balance)

    trained = model.head if model.architecture.frozen else model
    parameters = [parameter for parameter in trained.parameters() if parameter.requires_grad]
    anchors = [parameter.detach().clone() for parameter in parameters] if recipe.proximal else []
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    trained.train()
    for module in model.body.modules():
        if recipe.batch_norm == "frozen" and hasattr(module, "running_var"):
            module.eval()

    total = torch.zeros((), device=device())
    with seeded(int(rng.integers(1 << 32))):
        for step, batch in enumerate(batches):
            progress = (done + step / len(batches)) / recipe.rounds
            warmth = min((step + 1) / (WARM_UP * len(batches)), 1)
            for group in optimiser.param_groups:
                group["lr"] = recipe.learning_rate * warmth * (1 + cos(pi * progress)) / 2
            loss = criterion(model.head(features(batch, rng)), labels[batch])
            loss.backward()  # type: ignore[no-untyped-call]
            for parameter, anchor in zip(parameters, anchors, strict=False):
                if parameter.grad is not None:
                    parameter.grad.add_(parameter.detach() - anchor, alpha=recipe.proximal)
            optimiser.step()
            optimiser.zero_grad()
            total += loss.detach()
    return float(total) / len(batches)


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
