"""The digit-bar paper's CNN, with outputs that can give the digits in order."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor, nn

from coprime_ml import bars
from coprime_ml.papers import photos
from coprime_ml.papers.training import Descent

SIDE, MAX_DIGITS, BATCH, RATE = 100, 10, 16, 3e-3
# A slot holds one of the ten bands, a calibration bar, or nothing.
CALIBRATION, EMPTY = 10, 11


class BarNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 32, 5, padding=2), nn.MaxPool2d(4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 5, padding=2), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
        )
        # The features end with one column for each slot, and the same weights read them all.
        self.slots = nn.Conv2d(64, EMPTY + 1, (SIDE // 8, 3), padding=(0, 1))

    def forward(self, panels: Tensor) -> Tensor:
        x = (1 - panels[:, None] / 255).contiguous(memory_format=torch.channels_last)
        scores: Tensor = self.slots(self.features(x))
        return scores[:, :, 0]

    @torch.no_grad()
    def read(self, picture: Image.Image) -> str:
        """Up to ten digits, from a picture that is roughly upright. It has no way to doubt them."""
        if (panel := _panel(picture)) is None:
            return ""
        slots = self.eval()(panel[None])[0].argmax(0).tolist()
        encoding = bars.ENCODINGS[slots[1] == CALIBRATION]
        return "".join(encoding[band] for band in slots if band < CALIBRATION)


def sample(random: Generator) -> tuple[str, str]:
    """From one to ten digits, and an encoding."""
    digits = random.integers(10, size=random.integers(1, MAX_DIGITS + 1))
    return "".join(map(str, digits)), bars.ENCODINGS[random.integers(2)]


def train(pictures: int, steps: int, random: Generator) -> BarNetwork:
    panels, labels = [], []
    for digits, encoding in (sample(random) for _ in range(pictures)):
        if (panel := _panel(photos.photographed(bars.draw(digits, encoding), random))) is not None:
            slots = [CALIBRATION] * (1 + bars.ENCODINGS.index(encoding))
            slots += map(encoding.index, digits)
            panels.append(panel)
            labels.append(slots + [EMPTY] * (bars.MIN_SLOTS - len(slots)))
    network, inputs, wanted = BarNetwork(), torch.stack(panels), torch.tensor(labels)
    descent = Descent(network.parameters(), RATE, steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (BATCH,))
        descent.step(nn.functional.cross_entropy(network(inputs[batch]), wanted[batch]))
    return network


def _panel(picture: Image.Image) -> Tensor | None:
    if (panel := next(bars.panels(picture), None)) is None:
        return None
    return torch.from_numpy(
        np.asarray(cv2.resize(panel, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    )
