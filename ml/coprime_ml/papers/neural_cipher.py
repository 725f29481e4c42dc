"""DeepGAN's cipher: Alice and Bob learn to talk under a key while Eve learns to listen in.

It is not secure. The leakage report shows what it gives away.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from coprime_ml.papers import Pixels
from coprime_ml.papers.training import Descent, signs

BITS, WIDTH, BATCH, RATE = 16, 128, 256, 1e-2
BLOCKS_AT_ONCE = 4096


@dataclass(frozen=True)
class Errors:
    """Wrong bits in a block of 16, where guessing gives 8."""

    step: int
    bob: float
    eve: float


class _Products(nn.Module):
    """Multiplies its inputs in pairs, which puts an XOR of two bits within easy reach."""

    def forward(self, x: Tensor) -> Tensor:
        return x[:, :WIDTH] * x[:, WIDTH:]


class Cipher(nn.Module):
    """Each block of 16 bits takes 16 bits of key, and becomes 16 bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.alice, self.bob = _party(2 * BITS), _party(2 * BITS)

    def say(self, plain: Tensor, key: Tensor) -> Tensor:
        return torch.tanh(self.alice(torch.cat([plain, key], 1)))

    def hear(self, said: Tensor, key: Tensor) -> Tensor:
        heard: Tensor = self.bob(torch.cat([said, key], 1))
        return heard

    @torch.no_grad()
    def encrypt(self, pixels: Pixels, key: Pixels) -> Pixels:
        """Eight bytes for each pixel, on a new last axis. The key is as large as the image."""
        said = torch.cat([*map(self.say, _blocks(pixels), _blocks(key))])
        return (127.5 * (said + 1)).round().byte().numpy().reshape(*pixels.shape, 8)

    @torch.no_grad()
    def decrypt(self, cipher: Pixels, key: Pixels) -> Pixels:
        said = torch.from_numpy(cipher).view(-1, BITS) / 127.5 - 1
        heard = torch.cat([*map(self.hear, torch.split(said, BLOCKS_AT_ONCE), _blocks(key))])
        return np.packbits((heard > 0).numpy()).reshape(key.shape)


def train(steps: int) -> tuple[Cipher, list[Errors]]:
    """Eve takes two steps for each of Alice and Bob's."""
    cipher, eve, curve = Cipher(), _party(BITS), []
    together = Descent(cipher.parameters(), RATE, steps)
    against = Descent(eve.parameters(), RATE, 2 * steps)
    for step in range(steps + 1):
        if step % max(steps // 50, 1) == 0 or step == steps:
            curve.append(_errors(cipher, eve, step))
        if step == steps:
            break
        plain, key = signs(2, BATCH, BITS)
        said = cipher.say(plain, key)
        # Eve should be no better than a guess, and no worse: she would just turn her answer round.
        overheard = (torch.tanh(eve(said) / 2) * plain).mean(0).square().mean()
        together.step(_loss(cipher.hear(said, key), plain) + overheard)
        for _ in range(2):
            _eavesdrop(cipher, eve, against)
    return cipher, curve


def attack(cipher: Cipher, steps: int) -> Errors:
    """A new and deeper Eve, against an Alice who can no longer dodge."""
    wide = nn.Linear(BITS, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU()
    eve = nn.Sequential(*wide, _party(WIDTH))
    descent = Descent(eve.parameters(), RATE / 4, steps)
    for _ in range(steps):
        _eavesdrop(cipher, eve, descent)
    return _errors(cipher, eve, steps)


def _party(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * WIDTH), _Products(), nn.Linear(WIDTH, BITS))


def _eavesdrop(cipher: Cipher, eve: nn.Module, descent: Descent) -> None:
    plain, key = signs(2, BATCH, BITS)
    with torch.no_grad():
        said = cipher.say(plain, key)
    descent.step(_loss(eve(said), plain))


def _loss(guess: Tensor, plain: Tensor) -> Tensor:
    return nn.functional.softplus(-guess * plain).mean()


@torch.no_grad()
def _errors(cipher: Cipher, eve: nn.Module, step: int) -> Errors:
    plain, key = signs(2, BLOCKS_AT_ONCE, BITS)
    said = cipher.say(plain, key)
    bob, other = ((guess * plain <= 0).sum() for guess in (cipher.hear(said, key), eve(said)))
    return Errors(step, int(bob) / len(plain), int(other) / len(plain))


def _blocks(pixels: Pixels) -> tuple[Tensor, ...]:
    bits = torch.from_numpy(np.unpackbits(pixels)).view(-1, BITS)
    return torch.split(bits * 2.0 - 1, BLOCKS_AT_ONCE)
