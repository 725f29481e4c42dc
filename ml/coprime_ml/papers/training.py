"""What every experiment's training shares."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Descent:
    """Adam, with a rate that rises for a tenth of the steps and then falls to nothing."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, steps: int) -> None:
        self._adam = torch.optim.Adam(parameters, fused=True)
        self._rate, self._steps, self._done = rate, steps, 0

    def step(self, loss: Tensor) -> None:
        spent = (self._done + 0.5) / self._steps
        self._adam.param_groups[0]["lr"] = self._rate * min(spent / 0.1, (1 - spent) / 0.9)
        self._adam.zero_grad()
        torch.autograd.backward(loss, inputs=self._adam.param_groups[0]["params"])
        self._adam.step()
        self._done += 1


class DenseBlock(nn.Module):
    """Each layer sees the input and what every earlier layer made. A last one mixes them all."""

    def __init__(self, inputs: int, outputs: int, growth: int, depth: int = 3) -> None:
        super().__init__()
        widths = range(inputs, inputs + depth * growth, growth)
        self.layers = nn.ModuleList(nn.Conv2d(width, growth, 3, padding=1) for width in widths)
        self.last = nn.Conv2d(inputs + depth * growth, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, nn.functional.leaky_relu(layer(x))], 1)
        mixed: Tensor = self.last(x)
        return mixed


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable training, which leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def signs(*shape: int) -> Tensor:
    """Bits to train on, as -1 and 1."""
    return torch.randint(2, shape) * 2.0 - 1


def rounded(x: Tensor) -> Tensor:
    """Round, but let gradients pass as if not."""
    return x + (x.round() - x).detach()
