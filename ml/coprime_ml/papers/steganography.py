"""DeepGAN's steganography: dense blocks that hide bits in an image and find them, and a critic."""

import torch
from torch import Tensor, nn

from coprime_ml.papers.training import DenseBlock, Descent, rounded, signs

CELL, CROP, BATCH, RATE = 2, 24, 16, 5e-3
"""A square of CELL pixels a side carries one bit."""
# The weights of a squared grey level of change, and of the critic's suspicion, against a wrong bit.
FIDELITY, STEALTH = 2e-3, 1e-2


class Hider(nn.Module):
    """Images are grey levels from 0 to 255, by image, channel, row and column."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = DenseBlock(2 * CELL**2 + 1, CELL**2, growth=16)
        self.decoder = DenseBlock(2 * CELL**2, 1, growth=16)

    def hide(self, covers: Tensor, bits: Tensor) -> Tensor:
        change = self.encoder(torch.cat([_cells(covers), bits], 1))
        return rounded(covers + 8 * nn.functional.pixel_shuffle(change, CELL)).clamp(0, 255)

    def find(self, images: Tensor) -> Tensor:
        found: Tensor = self.decoder(_cells(images))
        return found


class Critic(nn.Module):
    """The log-odds that an image hides something."""

    def __init__(self) -> None:
        super().__init__()
        self.block = DenseBlock(2 * CELL**2, 1, growth=8, depth=2)

    def forward(self, images: Tensor) -> Tensor:
        suspicion: Tensor = self.block(_cells(images))
        return suspicion.mean((1, 2, 3))

    def loss(self, covers: Tensor, hiding: Tensor) -> Tensor:
        return nn.functional.softplus(torch.cat([self(covers), -self(hiding)])).mean()


def message(covers: Tensor) -> Tensor:
    return signs(len(covers), 1, covers.shape[2] // CELL, covers.shape[3] // CELL)


def train(images: Tensor, steps: int) -> Hider:
    hider, critic = Hider(), Critic()
    hiding, judging = (Descent(n.parameters(), RATE, steps) for n in (hider, critic))
    for _ in range(steps):
        marked = hider.hide(covers := _crops(images), bits := message(covers))
        wrong = nn.functional.softplus(-hider.find(marked) * bits).mean()
        seen = nn.functional.softplus(critic(marked)).mean()
        hiding.step(wrong + FIDELITY * (marked - covers).square().mean() + STEALTH * seen)
        judging.step(critic.loss(covers, marked.detach()))
    return hider


def steganalyst(hider: Hider, images: Tensor, steps: int) -> Critic:
    """A new critic, against a hider that can no longer dodge."""
    descent = Descent((critic := Critic()).parameters(), RATE, steps)
    for _ in range(steps):
        with torch.no_grad():
            marked = hider.hide(covers := _crops(images), message(covers))
        descent.step(critic.loss(covers, marked))
    return critic


def _crops(images: Tensor) -> Tensor:
    squares = images.unfold(2, CROP, 1).unfold(3, CROP, 1)[:, 0]
    return squares[tuple(torch.randint(size, (BATCH,)) for size in squares.shape[:3])][:, None]


def _cells(images: Tensor) -> Tensor:
    """The image and its fine detail, which is too faint for a network to find soon by itself."""
    smooth = nn.functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    planes = torch.cat([images / 128 - 1, (images - smooth) / 8], 1)
    return nn.functional.pixel_unshuffle(planes, CELL)
