"""Pictures as the bytes that a network takes, and a hospital's labelled set of them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from coprime_ml.features import Features
from coprime_ml.networks.recipe import MAX_PIXEL_NOISE, Recipe
from coprime_rns import Ring

PIXEL_RING = Ring(3)

Pixels = NDArray[np.uint8]

# Tissue is whatever is brighter than this fraction of white, and white is this percentile.
TISSUE, WHITE = 0.15, 99.5
SMOOTHING = 0.5


@dataclass(frozen=True, eq=False)
class Images:
    """Prepared images, each with its class and its patient as small integers."""

    pixels: Pixels
    """It may be a memory map: only a batch is read at a time."""
    labels: NDArray[np.intp]
    patients: NDArray[np.intp]
    features: dict[str, Features] = field(default_factory=dict, repr=False)
    """What frozen bodies made of the images. Keep this object between rounds, to keep these."""

    def __post_init__(self) -> None:
        if not len(self.pixels) == len(self.labels) == len(self.patients):
            raise ValueError("Each image needs one label and one patient.")

    def __len__(self) -> int:
        return len(self.labels)


def shape(recipe: Recipe) -> tuple[int, int, int]:
    """The shape of one prepared image."""
    return recipe.side, recipe.side, 1 if recipe.installed().pixels == "grey" else 3


def prepare(recipe: Recipe, image: Image.Image) -> Pixels:
    """Return RGB, a normalised grey scan, or the three residues of each of that scan's pixels."""
    kind = recipe.installed().pixels
    if kind == "colour":
        size = recipe.side, recipe.side
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC).convert("RGB"))
    scan = _normalised(image, recipe.side)
    if kind == "grey":
        return scan[..., None]
    return np.stack(list(PIXEL_RING.split(PIXEL_RING.encode(scan))), axis=-1).astype(np.uint8)


def require_prepared(recipe: Recipe, pixels: Pixels) -> None:
    if pixels.dtype != np.uint8 or pixels.shape[1:] != shape(recipe):
        raise ValueError(
            f"{recipe.architecture} takes images of bytes shaped {shape(recipe)}, not of "
            f"{pixels.dtype} shaped {pixels.shape[1:]}. Prepare them with this recipe."
        )
    cipher = recipe.installed().pixels == "cipher"
    if cipher and (pixels.max(axis=(0, 1, 2), initial=0) >= PIXEL_RING.moduli).any():
        raise ValueError("These are not cipher images. Prepare them with this recipe.")


def _normalised(image: Image.Image, side: int) -> Pixels:
    """Crop to the tissue, smooth, and stretch the histogram, so that scanners differ less."""
    grey = image.convert("L")
    threshold = TISSUE * _white(grey)
    tissue = grey.point(lambda value: 255 * (value > threshold)).getbbox()
    small = grey.resize((side, side), Image.Resampling.BICUBIC, tissue)
    small = small.filter(ImageFilter.GaussianBlur(SMOOTHING))
    # The top is left free, so that noise never carries a pixel out of its byte.
    stretched = np.minimum(np.asarray(small) / _white(small), 1) * (255 - MAX_PIXEL_NOISE)
    return np.asarray(stretched.round(), np.uint8)


def _white(grey: Image.Image) -> int:
    darker = np.cumsum(grey.histogram())
    return max(int(np.searchsorted(darker, darker[-1] * WHITE / 100)), 1)
