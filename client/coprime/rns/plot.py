"""The picture of an analysis: each view, its histogram, and its neighbours against each other."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from coprime_node.disk import write_atomically
from coprime_rns import Integers

if TYPE_CHECKING:
    from coprime.rns.analysis import Figures

TITLES = "The image", "Its RNS image: no key, hides nothing", "A sealed share"
PAIRS, BINS = 4000, 1024


def draw(path: Path, views: Sequence[Integers], figures: Sequence["Figures"]) -> None:
    sheet = Figure((12, 11), layout="constrained")
    columns = sheet.subplots(3, 3, height_ratios=(3, 2, 3)).T
    for (top, middle, bottom), title, view, own in zip(
        columns, TITLES, views, figures, strict=True
    ):
        # A 16-bit image seldom fills its range.
        end = 1 << (own.bits if own.bits == 8 else max(8, int(view.max()).bit_length()))
        top.imshow(view[..., 0], cmap="gray", vmin=0, vmax=end - 1, interpolation="nearest")
        top.set_title(f"{title}\nCorrelation with the image {_shown(own.with_image)}")
        top.set_axis_off()

        middle.stairs(*np.histogram(view, min(BINS, end), (0, end)), fill=True)
        middle.set(
            xlabel="Value", ylabel="Samples", yscale="log", xlim=(0, end), ylim=(0.5, view.size)
        )
        middle.set_title(f"Entropy {own.entropy:.3f} of {own.bits} bits")

        left, right = view[:, :-1].ravel(), view[:, 1:].ravel()
        chosen = np.random.default_rng(0).choice(left.size, min(PAIRS, left.size), replace=False)
        bottom.plot(left[chosen], right[chosen], ".", markersize=2, alpha=0.5)
        bottom.set(xlabel="A sample", ylabel="The one to its right", xlim=(0, end), ylim=(0, end))
        bottom.set_title(f"Correlation of neighbours {_shown(own.horizontal)}")
        for axes in middle, bottom:
            axes.locator_params(axis="x", nbins=4)
    sheet.savefig(data := io.BytesIO(), format="png", dpi=90)
    write_atomically(path, data.getvalue())


def _shown(correlation: float | None) -> str:
    return "undefined" if correlation is None else f"{correlation:.4f}"
