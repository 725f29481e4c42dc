"""How alike two stacks of 8-bit grey images are."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from coprime_ml.papers import Pixels

MAX_PSNR = 100.0
"""What identical images get, since JSON has no infinity."""


def psnr(first: Pixels, second: Pixels) -> float:
    """In decibels, from the mean squared error over all the images."""
    error = np.mean((first.astype(float) - second) ** 2)
    return min(10 * math.log10(255**2 / error), MAX_PSNR) if error else MAX_PSNR


def ssim(first: Pixels, second: Pixels) -> float:
    """Wang and others' structural similarity, with its usual 11 × 11 Gaussian window."""

    def local(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(gaussian_filter(values, 1.5, radius=5, axes=(1, 2)))[:, 5:-5, 5:-5]

    x, y = first / 255, second / 255
    product, squares = local(x) * local(y), local(x) ** 2 + local(y) ** 2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local(x * y) - product) + 0.03**2) / (local(x**2 + y**2) - squares + 0.03**2)
    return float((brightness * structure).mean())
