"""The CryptoDL paper's statistics, for an image, its RNS image and a sealed share of it.

They can show that something leaks, never that nothing does.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coprime.rns import files
from coprime.rns.codec import RINGS
from coprime_ledger.terms import CUSTODIANS
from coprime_node.crypto.cipher import new_key
from coprime_node.crypto.sharing import in_software
from coprime_node.disk import Location, new_file
from coprime_rns import Integers

MAX_PIXELS = 1 << 25


@dataclass(frozen=True)
class Figures:
    bits: int
    entropy: float
    """In bits a sample, from the histogram."""
    with_image: float | None
    horizontal: float | None
    vertical: float | None
    diagonal: float | None
    """Pearson's correlation with the image, and of neighbours. None where a side is constant."""


@dataclass(frozen=True)
class Analysis:
    image: Figures
    rns: Figures
    sealed: Figures
    plot: Path | None


def analyse(source: Location, plot: Location | None = None) -> Analysis:
    """Measure all three, and draw them into a new PNG file if `plot` names one.

    The share is sealed as a dataset's rows are, under keys that are then thrown away. Its figures
    are of the bits that, with no masks, would be the pixel itself.
    """
    path = None if plot is None else new_file(plot, ".png")
    pixels, _ = files.read(source, MAX_PIXELS)
    bits = 8 * pixels.itemsize
    share = in_software(pixels, [new_key() for _ in range(CUSTODIANS)], 0)[1].astype(pixels.dtype)
    views = pixels, RINGS[bits].encode(pixels), share
    image, rns, sealed = figures = [
        _measure(view, depth, pixels)
        for view, depth in zip(views, (bits, RINGS[bits].bits, bits), strict=True)
    ]
    if path:
        from coprime.rns.plot import draw

        draw(path, views, figures)
    return Analysis(image, rns, sealed, path)


def _measure(view: Integers, bits: int, image: Integers) -> Figures:
    counts = np.bincount(view.ravel())
    shares = counts[counts > 0] / view.size
    return Figures(
        bits,
        entropy=float(shares @ np.log2(1 / shares)),
        with_image=_correlation(view, image),
        horizontal=_correlation(view[:, :-1], view[:, 1:]),
        vertical=_correlation(view[:-1], view[1:]),
        diagonal=_correlation(view[:-1, :-1], view[1:, 1:]),
    )


def _correlation(first: Integers, second: Integers) -> float | None:
    if not (first.size and np.ptp(first) and np.ptp(second)):
        return None
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])
