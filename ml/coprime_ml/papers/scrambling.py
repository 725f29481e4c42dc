"""Two learnable encryptions and two kinds of four shares. Only XOR shares hide an image."""

import os

import numpy as np

from coprime_ml.papers import Pixels
from coprime_rns import Integers

SHARES, BLOCK = 4, 4


def random_bytes(*shape: int) -> Pixels:
    return np.frombuffer(os.urandom(int(np.prod(shape))), np.uint8).reshape(shape)


def xor_shares(pixels: Integers) -> Integers:
    """Any three are uniformly random, and all four XOR to the image."""
    masks = random_bytes(SHARES - 1, pixels.nbytes).view(pixels.dtype).reshape(-1, *pixels.shape)
    return np.stack([*masks, pixels ^ np.bitwise_xor.reduce(masks)])


def divided_shares(pixels: Integers) -> Integers:
    """DLIDIC-SCPS's shares: a quarter of each value, and the remainder dealt out."""
    return np.stack([pixels // SHARES + (pixels % SHARES > at) for at in range(SHARES)])


def tanaka(images: Pixels) -> Pixels:
    """Invert some half-bytes of each 4 × 4 block and shuffle them all, with one key throughout.

    The images are grey, by image, row and column.
    """
    count, height, width = images.shape
    blocks = images.reshape(count, height // BLOCK, BLOCK, width // BLOCK, BLOCK).swapaxes(2, 3)
    halves = np.stack([blocks >> 4, blocks & 15], -1).reshape(-1, 2 * BLOCK**2)
    order = np.random.default_rng().permutation(2 * BLOCK**2)
    high, low = (halves ^ 15 * (random_bytes(2 * BLOCK**2) & 1))[:, order].reshape(-1, 2).T
    return np.asarray(high << 4 | low).reshape(blocks.shape).swapaxes(2, 3).reshape(images.shape)


def skk(images: Pixels) -> Pixels:
    """Invert half the pixels, with a new key for each image. Grey has no colours to shuffle."""
    return np.where(random_bytes(*images.shape) & 1, ~images, images)
