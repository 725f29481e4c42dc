"""DeepGAN's key generator: a dense block that learns to pass for random bits."""

import numpy as np
import torch
from torch import Tensor, nn

from coprime_ml.papers import Pixels
from coprime_ml.papers.training import DenseBlock, Descent, rounded, signs

SIDE, LATENT, BATCH, RATE = 16, 4, 64, 1e-3
KEY_BITS = SIDE * SIDE


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block = DenseBlock(LATENT, 1, growth=8)

    def forward(self, count: int) -> Tensor:
        """Keys of 256 bits, as -1 and 1. They follow from torch's seed, so they are no secret."""
        latent = torch.randn(count, LATENT, SIDE, SIDE)
        # An odd function gives 0 and 1 equally often. The discriminator misses a faint bias.
        return 2 * rounded((self.block(latent) - self.block(-latent)).sigmoid()) - 1

    @torch.no_grad()
    def keys(self, count: int) -> Pixels:
        return np.packbits((self(count) > 0).numpy().reshape(count, KEY_BITS), axis=1)


def train(steps: int) -> Generator:
    generator = Generator()
    discriminator = nn.Sequential(
        *(nn.Flatten(), nn.Linear(KEY_BITS, 256), nn.LeakyReLU(), nn.Dropout(0.1)),
        *(nn.Linear(256, 64), nn.LeakyReLU(), nn.Linear(64, 1)),
    )
    making, judging = (Descent(n.parameters(), RATE, steps) for n in (generator, discriminator))
    # The binary cross-entropy of a sigmoid, against "false" for x and "true" for -x.
    loss = nn.functional.softplus
    for _ in range(steps):
        made, real = generator(BATCH), signs(BATCH, KEY_BITS)
        judging.step((loss(discriminator(made.detach())) + loss(-discriminator(real))).mean())
        making.step(loss(-discriminator(made)).mean())
    return generator
