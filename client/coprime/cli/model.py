"""`coprime model`."""

import csv
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coprime.cli.briefing import privacy
from coprime.cli.options import ClassMap, DatasetName, Home, Json, group, pairs
from coprime.cli.output import acting, note, progress_bar, report, reporting, table

if TYPE_CHECKING:
    from coprime_ml.metrics import Evaluation, Interval

app = group("Use a model: on new images, on your held-out patients, or outside Coprime.")

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="From `coprime study result`.")]


@app.command()
def predict(
    model: ModelFile,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders of images.")],
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    json: Json = False,
) -> None:
    """Classify images, with a probability for each class. Exits with 1 if a file is unreadable."""
    if as_csv and json:
        raise typer.BadParameter("give only one of --csv and --json.")
    from coprime.model import Model, Prediction
    from coprime_ledger.errors import BadInput
    from coprime_node.spreadsheet import as_text

    with reporting(), progress_bar("Classifying") as progress:
        loaded = Model.load(model)
        if not (answers := list(loaded.predict(paths, progress=progress))):
            raise BadInput("There is no image there.")
    found = [answer for answer in answers if isinstance(answer, Prediction)]
    problems = [answer for answer in answers if not isinstance(answer, Prediction)]
    digits, headings = 6 if as_csv else 3, ["file", "prediction", *loaded.classes]
    rows = [
        [each.file, each.label, *(f"{p:.{digits}f}" for p in each.probabilities.values())]
        for each in found
    ]
    if as_csv:
        csv.writer(sys.stdout).writerows(map(as_text, row) for row in [headings, *rows])
    else:
        report(json, {"predictions": found, "problems": problems}, table(headings, rows, ""))
    for problem in problems:
        note(f"Left out: {problem}")
    if problems:
        raise typer.Exit(1)


@app.command()
def evaluate(
    home: Home,
    model: ModelFile,
    dataset: DatasetName,
    class_map: ClassMap = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="For roc.png and confusion.png.")
    ] = None,
    json: Json = False,
) -> None:
    """Measure a model on your dataset's held-out patients. Nothing leaves the hospital."""
    from coprime.model import Model

    with acting(home) as member, progress_bar("Classifying") as progress:
        loaded = Model.load(model)
        found = member.datasets.evaluate(
            dataset, loaded, class_map=pairs(class_map), plots=plots, progress=progress
        )
    lines = [
        f"A {loaded.kind}, {privacy(loaded.epsilon)}, on {found.patients:,} held-out patients.",
        "The intervals are 95%, from resampling patients.",
        "",
        *overall({dataset: found}),
        "",
        *by_class(loaded.classes, found),
        *[f"The plots are in {plots}."] * bool(plots),
    ]
    report(json, {"classes": loaded.classes, **vars(found)}, lines)


@app.command()
def export(
    model: ModelFile,
    out: Annotated[Path, Argument(help="It ends in .onnx or .safetensors.")],
    json: Json = False,
) -> None:
    """Write a model for other tools, with a card that gives its lineage and its privacy."""
    from coprime.model import Model

    with reporting():
        card = Model.load(model).export(out)
    report(json, {"model": out, "card": card}, [f"The model is in {out}, and its card in {card}."])


def overall(found: Mapping[str, "Evaluation"]) -> list[str]:
    rows = (
        (name, f"{e.patients:,}", *map(_interval, (e.accuracy, e.balanced_accuracy, e.auc)))
        for name, e in found.items()
    )
    return table(["", "Patients", "Accuracy", "Balanced accuracy", "AUC"], rows, "")


def by_class(classes: Sequence[str], found: "Evaluation") -> Iterator[str]:
    columns = zip(classes, found.sensitivity, found.specificity, found.class_auc, strict=True)
    rows = ((name, *map(_interval, figures)) for name, *figures in columns)
    yield from table(["Class", "Sensitivity", "Specificity", "AUC"], rows, "")


def _interval(found: "Interval | None") -> str:
    return f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f})" if found else "too few cases"
