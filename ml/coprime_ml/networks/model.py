"""A recipe as a torch module, from prepared bytes to class scores, and its weights as arrays."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from coprime_ml.discriminant import Discriminant
from coprime_ml.graph import IMAGENET_MEAN, IMAGENET_STD
from coprime_ml.networks.architectures import Weights
from coprime_ml.networks.images import PIXEL_RING, Pixels
from coprime_ml.networks.recipe import Recipe
from coprime_ml.rounds import Arrays

# A state is finite, so this stands for the score of a class that is never predicted.
NEVER = -1e4
# Features of length one need large weights, which would take too many steps to grow.
HEAD_GAIN = 32


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_arithmetic() -> AbstractContextManager[Any]:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device().type, torch.bfloat16, enabled=native)


class UnitLinear(nn.Module):
    """A linear head on features of length one, so that it can start as a `Discriminant`."""

    centre: Tensor

    def __init__(self, dimension: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(dimension))
        self.weight = nn.Parameter(torch.randn(classes, dimension) / HEAD_GAIN / 8)
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        unit = nn.functional.normalize
        centred = unit(unit(features) - self.centre)
        return nn.functional.linear(HEAD_GAIN * centred, self.weight, self.bias)


def head_arrays(head: Discriminant, centre: NDArray[Any] | None = None) -> Arrays:
    """The entries of a state that make `UnitLinear` give this discriminant's answers."""
    return {
        "head.centre": np.zeros(head.weights.shape[1:], np.float32)
        if centre is None
        else np.array(centre, np.float32),
        "head.weight": np.array(head.weights / HEAD_GAIN, np.float32, order="C"),
        "head.bias": np.maximum(head.bias, NEVER).astype(np.float32),
    }


class Model(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self.architecture = recipe, recipe.installed()
        with seeded(recipe.seed):
            self.body: nn.Module = self.architecture.body()
            make_head = self.architecture.head or UnitLinear
            self.head: nn.Module = make_head(self.architecture.dimension, len(recipe.classes))
        self.to(device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def features(self, images: Tensor) -> Tensor:
        """Run the body on one view of each image."""
        if self.architecture.pixels == "cipher":
            n, (first, second, third) = PIXEL_RING.n, torch.split(images.long(), 1, dim=3)
            x = first * (2 << 2 * n) + second * (2 << n) + third
        elif self.architecture.pixels == "grey":
            x = images.float() / 255
        else:
            mean, spread = (
                255 * torch.tensor(values, dtype=torch.float32, device=images.device)
                for values in (IMAGENET_MEAN, IMAGENET_STD)
            )
            x = (images.contiguous().float() - mean) / spread
        features: Tensor = self.body(x.permute(0, 3, 1, 2)).float()
        return features

    def views(self, images: Tensor) -> list[Tensor]:
        """The whole image, or else its middle and corner patches."""
        if not (patch := self.architecture.patch):
            return [images]
        far = self.recipe.side - patch
        corners = (far // 2, far // 2), (0, 0), (0, far), (far, 0), (far, far)
        return [images[:, y : y + patch, x : x + patch] for y, x in dict.fromkeys(corners)]

    def forward(self, images: Tensor) -> Tensor:
        """Probabilities: the mean over the views, and their mirror images if it learnt those."""
        views = self.views(images)
        if self.recipe.augment and self.recipe.mirror and not self.architecture.frozen:
            views += [view.flip(2) for view in views]
        scores: Tensor = self.head(self.features(torch.cat(views)))
        return scores.softmax(1).reshape(len(views), -1, len(self.recipe.classes)).mean(0)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.body.modules():
            fixed = self.recipe.batch_norm == "frozen" and hasattr(module, "running_var")
            if fixed or self.architecture.frozen:
                module.training = False
        return self

    def in_batches(self, run: Callable[[Tensor], Tensor], pixels: Pixels) -> NDArray[np.float32]:
        """A row for each image. The batches are shuffled, as training's are."""
        chosen = batches(len(pixels), self.recipe.batch, np.random.default_rng(self.recipe.seed))
        with torch.no_grad():
            rows = [run(torch.tensor(pixels[batch], device=device())).cpu() for batch in chosen]
        return torch.cat(rows).numpy()[np.unique(np.concatenate(chosen), return_index=True)[1]]

    def shared(self) -> dict[str, Tensor]:
        """The tensors that training changes, and so the ones that travel."""
        return (
            self.head.state_dict(prefix="head.") if self.architecture.frozen else self.state_dict()
        )

    def load_pretrained(self, weights: Weights | None) -> None:
        """Fill the body from the recipe's file. Its classifier is left, and additions are kept."""
        if not (repository := self.recipe.repository):
            return
        if weights is None:
            raise ValueError(f"This needs the weights of {repository}.")
        own = self.body.state_dict()
        try:
            tensors = safetensors.torch.load(weights(repository, self.recipe.weights))
        except safetensors.SafetensorError as error:
            raise ValueError(f"The weights of {repository} cannot be read: {error}") from error
        common = own.keys() & tensors.keys()
        # CBAM adds up to a twentieth. A file that leaves far more unset is another model's.
        filled = sum(own[name].numel() for name in common) / sum(t.numel() for t in own.values())
        if filled < 0.8 or any(own[name].shape != tensors[name].shape for name in common):
            raise ValueError(f"The weights of {repository} do not fit {self.recipe.architecture}.")
        self.body.load_state_dict({name: tensors[name] for name in common}, strict=False)


def batches(count: int, most: int, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """Deal images into even batches. BatchNorm needs two to a batch, so a lone one goes twice."""
    order = rng.permutation(max(count, 2)) % count
    parts = np.array_split(order, min(-(-len(order) // most), len(order) // 2))
    return [np.sort(part) for part in parts]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make first weights and dropout repeatable, and leave the caller's generator as it was."""
    with torch.random.fork_rng([device()] if device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()
        for name, tensor in tensors.items()
    }


def fill(tensors: Mapping[str, Tensor], arrays: Arrays) -> None:
    """Copy arrays into a model's tensors. They may be another member's, so each is checked."""
    if odd := sorted(tensors.keys() ^ arrays.keys()):
        fault = "lacks" if odd[0] in tensors else "has an extra"
        raise ValueError(f"The state is not this network's: it {fault} {odd[0][:100]!r}.")
    for name, tensor in tensors.items():
        array, kind = arrays[name], str(tensor.dtype).removeprefix("torch.")
        if array.shape != tensor.shape or array.dtype != kind:
            raise ValueError(f"The state's {name} should be {kind}, shaped {tuple(tensor.shape)}.")
        if not np.isfinite(array).all() or (name.endswith("running_var") and (array < 0).any()):
            raise ValueError(f"The state's {name} has a value that it cannot have.")
        tensor.copy_(torch.from_numpy(np.require(array, requirements=["C", "W"])))
