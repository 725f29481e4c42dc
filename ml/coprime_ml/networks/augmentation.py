"""Random variations of a batch of prepared images. Cipher images are varied without decoding."""

import numpy as np
import torch
from torch import Tensor, nn

from coprime_ml.networks.images import PIXEL_RING, Pixels
from coprime_ml.networks.recipe import Recipe

# Each is the most, either way: in radians, as a log, as a fraction of half the side, as a log.
TURN, ZOOM, SHIFT, GAIN = 0.15, 0.1, 0.08, 0.15


def augment(recipe: Recipe, pixels: Pixels, rng: np.random.Generator, on: torch.device) -> Tensor:
    """Return what the body is to see, laid out like prepared images and on the same scale."""
    architecture, count = recipe.installed(), len(pixels)
    colour, size = architecture.pixels == "colour", architecture.patch or recipe.side
    if recipe.augment and recipe.pixel_noise and not colour:
        pixels = add_noise(pixels, recipe.pixel_noise, rng, cipher=architecture.pixels == "cipher")

    turn, zoom, gain, *shift = rng.uniform(-1, 1, (5, count)) * recipe.augment
    reach, sign = size / recipe.side * np.exp(ZOOM * zoom), np.ones(count)
    if recipe.augment and recipe.mirror:
        sign = rng.choice([-1, 1], count)
    cos, sin = reach * np.cos(TURN * turn), reach * np.sin(TURN * turn)
    x, y = np.array(shift) * max(SHIFT, 1 - size / recipe.side)
    affine = np.array([[sign * cos, -sin, x], [sign * sin, cos, y]], np.float32).transpose(2, 0, 1)
    grid = nn.functional.affine_grid(torch.tensor(affine, device=on), [count, 1, size, size], False)
    # Residues cannot be blended, and the plain scans that they are compared with get no more help.
    images = torch.tensor(pixels, device=on).permute(0, 3, 1, 2).float()
    mode = "bilinear" if colour else "nearest"
    images = nn.functional.grid_sample(images, grid, mode, "border", align_corners=False)
    if colour:
        gains = torch.tensor(np.exp(GAIN * gain), dtype=torch.float32, device=on)
        images = images.mul_(gains[:, None, None, None]).clamp_(max=255)
    return images.permute(0, 2, 3, 1)


def add_noise(pixels: Pixels, most: int, rng: np.random.Generator, *, cipher: bool) -> Pixels:
    """Add up to `most` to each pixel. Each image draws its own limit, so that some stay clean."""
    limits = rng.integers(1, most + 2, (len(pixels), 1, 1))
    noise = (rng.random(pixels.shape[:3], np.float32) * limits).astype(np.uint8)
    if not cipher:
        return pixels + noise[..., None]
    residues = np.moveaxis(pixels, 3, 0).astype(np.uint32)
    noisy = PIXEL_RING.total(residues, PIXEL_RING.split(PIXEL_RING.encode(noise)))
    return np.moveaxis(noisy, 0, 3).astype(np.uint8)
