"""ROC curves and confusion matrices. Save a figure with its `savefig`."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from coprime_ml.metrics import Evaluation, Floats, Indices, tally_of

MAX_CURVES = 20
"""With more classes, the most frequent are drawn."""
MAX_NUMBERED = 20
"""With more classes, the cells are too small for their numbers."""


def roc(classes: Sequence[str], labels: Indices, probabilities: Floats) -> Figure:
    """Each class against the rest. A dot marks where the model's own choice lies."""
    tally = tally_of(labels, probabilities)
    sensitivity, specificity, area = tally.figures(tally.present())[3:].reshape(3, -1)
    frequent = np.argsort(-tally.confusion.sum(axis=1), kind="stable")[:MAX_CURVES]
    drawn = sorted(k for k in frequent if np.isfinite(area[k]))

    figure = Figure((9, 5.5), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    curves = []
    for at, k in enumerate(drawn):
        passed = np.pad(tally.histograms[k, :, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
        colour = colormaps["tab10"](at % 10)
        curves += axes.plot(*passed / passed[:, -1:], "--" if at >= 10 else "-", color=colour)
        axes.plot(1 - specificity[k], sensitivity[k], "o", color=colour)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_title("ROC curves" if drawn else "ROC curves need cases of two classes")
    axes.grid(alpha=0.25)
    # Matplotlib would drop a label that starts with an underscore, so the names go in afterwards.
    legend = figure.legend(
        curves, ["class"] * len(curves), loc="outside right upper", frameon=False
    )
    for text, k in zip(legend.get_texts(), drawn, strict=True):
        text.set(text=f"{_name(classes[k])} (AUC {area[k]:.3f})", parse_math=False)
    return figure


def confusion(classes: Sequence[str], evaluation: Evaluation) -> Figure:
    """Shaded by share of the true class, so that a rare class's errors show as plainly as any."""
    counts = np.array(evaluation.confusion)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-9)
    side = min(4 + 0.45 * len(classes), 24)
    figure = Figure((side + 1, side), dpi=150, layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="% of the true class")
    ticks, names = range(len(classes)), list(map(_name, classes))
    style: dict[str, Any] = {"parse_math": False, "fontsize": min(10, 1000 / len(classes))}
    axes.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(ticks, names, **style)
    axes.set(xlabel="Predicted class", ylabel="True class", title="Confusion matrix")
    if len(classes) <= MAX_NUMBERED:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,.0f}", ha="center", va="center", color=colour)
    return figure


def _name(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return fill(printable if len(printable) <= 44 else f"{printable[:43]}…", 24)
