"""CryptoDL's two-pathway cascaded CNN, on pixels' values or on a learned table of them."""

import numpy as np
import torch
from torch import Tensor, nn

from coprime_ml.networks.architectures import PATCH
from coprime_ml.networks.images import PIXEL_RING

WORDS = 2 << 3 * PIXEL_RING.n
EMBEDDING, REACH = 3, 12
# Adam's steps have a fixed size, so a table that is stored small soon forgets its random start.
TABLE_GAIN = 100
WIDTH, MAPS, FEATURES = 16, 8, 128


def on_values() -> nn.Module:
    """Each pixel as a brightness. The paper takes cipher pixels this way too."""
    return Cascade(nn.Identity(), 1)


def on_embeddings() -> nn.Module:
    return Cascade(Table(), EMBEDDING)


def head(dimension: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Dropout(0.5), nn.Linear(dimension, classes))


class Table(nn.Module):
    """A learned vector for each cipher value, from a random start.

    A value's vector is the mean of the entries that adding or taking off a little noise leads to.
    Left to themselves, the entries settle on a jagged code in which flat tissue looks like grain.
    """

    nearby: Tensor

    def __init__(self) -> None:
        super().__init__()
        ring, noise = PIXEL_RING, np.arange(-REACH, REACH + 1)
        values, nearby = np.arange(ring.size), np.zeros((WORDS, len(noise)), np.int64)
        nearby[ring.encode(values)] = ring.encode((values[:, None] + noise) % ring.size)
        self.register_buffer("nearby", torch.from_numpy(nearby), persistent=False)
        self.vectors = nn.Parameter(torch.randn(EMBEDDING, WORDS) * len(noise) ** 0.5 / TABLE_GAIN)

    def forward(self, words: Tensor) -> Tensor:
        table = TABLE_GAIN * self.vectors[:, self.nearby].mean(2)
        # On a CPU, an embedding's gradient is added a row at a time, and a gather's all at once.
        planes = [table[row].gather(0, words.flatten()) for row in range(EMBEDDING)]
        return torch.stack(planes, 1).reshape(-1, PATCH, PATCH, EMBEDDING).permute(0, 3, 1, 2)


class TwoPathways(nn.Module):
    """Fine detail through 3×3 kernels and context through 7×7, side by side at half the size."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(inputs, width, 3, 2), _layer(width, width, 3, 1))
        self.coarse = _layer(inputs, width, 7, 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.fine(x), self.coarse(x)], 1)


class Cascade(nn.Module):
    """The first CNN's softmax maps join the second's first hidden layer."""

    def __init__(self, entrance: nn.Module, channels: int) -> None:
        super().__init__()
        self.entrance = entrance
        self.standardise = nn.BatchNorm2d(channels)
        self.first = nn.Sequential(
            TwoPathways(channels, WIDTH),
            nn.MaxPool2d(2),
            TwoPathways(2 * WIDTH, WIDTH),
            nn.Conv2d(2 * WIDTH, MAPS, 1),
            nn.Softmax(1),
            nn.Upsample(scale_factor=2),
        )
        self.hidden = nn.Sequential(TwoPathways(channels, WIDTH), nn.MaxPool2d(2))
        self.second = nn.Sequential(
            TwoPathways(2 * WIDTH + MAPS, 2 * WIDTH),
            TwoPathways(4 * WIDTH, 4 * WIDTH),
            nn.Flatten(),
            nn.Linear(8 * WIDTH * (PATCH // 16) ** 2, FEATURES, bias=False),
            nn.BatchNorm1d(FEATURES),
            nn.ReLU(),
        )

    def forward(self, patches: Tensor) -> Tensor:
        x = self.standardise(self.entrance(patches).float())
        hidden = self.hidden(x)
        features: Tensor = self.second(torch.cat([hidden, self.first(x).to(hidden.dtype)], 1))
        return features


def _layer(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
