"""`coprime dataset`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coprime.cli.options import (
    TIMEOUT,
    Classes,
    Custodians,
    DatasetName,
    Features,
    Home,
    Json,
    Timeout,
    given,
    group,
)
from coprime.cli.output import acting, listed, progress_bar, report, table

if TYPE_CHECKING:
    from coprime.datasets import Dataset, Sealed

app = group("Archive images, get them back, and seal them for studies.")


@app.command()
def add(
    home: Home,
    folder: Annotated[Path, Argument(metavar="DIR", help="Images, with a labels.csv.")],
    name: Annotated[str | None, Option(help="Every member sees it.")] = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """De-identify and archive a folder. The same name or folder again makes a new version."""
    from coprime import read_folder

    with acting(home, timeout) as member:
        images = read_folder(folder)
        with progress_bar("Archiving", len(images.sources)) as progress:
            added = member.datasets.add(images, name, progress=progress)
    dataset = added.dataset
    lines = [
        *(f"Left out: {problem}" for problem in added.problems),
        f"Dataset {dataset.name} ({dataset.id[:12]}), version {dataset.version}, has "
        f"{added.images:,} images of {added.patients:,} patients. {added.new:,} are new.",
        _storage(dataset),
    ]
    report(json, _facts(dataset) | vars(added) | {"dataset": dataset.id}, lines)


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List every member's datasets. Counts are rounded to tens."""
    with acting(home) as member:
        datasets = member.datasets.list()
    rows = [
        (d.id[:12], f"{d.owner}/{d.name}", d.version, _state(d), d.patients, _counts(d.classes))
        for d in datasets
    ]
    headings = ["Id", "Dataset", "Version", "State", "Patients", "Images"]
    report(json, list(map(_facts, datasets)), table(headings, rows, "There are no datasets yet."))


@app.command()
def show(home: Home, dataset: DatasetName, json: Json = False) -> None:
    """Describe a dataset. Its owner also sees exact counts and its seals."""
    with acting(home) as member:
        found = member.datasets.show(dataset)
        details = member.datasets.details(found) if found.owner == member.name else None
    lines = [
        f"{found.owner}/{found.name}, version {found.version}: {_state(found)}",
        f"Id: {found.id}",
    ]
    if details:
        lines += [
            f"Patients: {details.patients:,}, of whom {details.held_out_patients:,} are held out.",
            f"Images: {_counts(details.classes)}.",
            *map(_custody, details.seals),
        ]
    else:
        lines += [
            f"Patients: about {found.patients:,}.",
            f"Images: about {_counts(found.classes)}.",
        ]
    report(json, _facts(found) | (vars(details) if details else {}), [*lines, _storage(found)])


@app.command()
def seal(
    home: Home,
    dataset: DatasetName,
    features: Features = None,
    classes: Classes = None,
    custodians: Custodians = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Seal the training rows ahead of a study. An approval does this when it is needed."""
    terms = given(features=features, classes=classes, custodians=custodians)
    with acting(home, timeout) as member, progress_bar("Sealing") as progress:
        sealed = member.datasets.seal(dataset, progress=progress, **terms)
    report(json, sealed, [_custody(sealed)])


@app.command()
def get(
    home: Home,
    dataset: DatasetName,
    out: Annotated[Path, Argument(help="A new or empty folder.")],
    json: Json = False,
) -> None:
    """Write a dataset's de-identified files and labels.csv back from the archive."""
    with acting(home) as member, progress_bar("Restoring") as progress:
        count = member.datasets.get(dataset, out, progress=progress)
    report(json, {"files": count, "folder": out}, [f"{count:,} files are in {out}."])


@app.command()
def withdraw(home: Home, dataset: DatasetName, json: Json = False) -> None:
    """Take a dataset out of all studies for good. Its archive stays."""
    with acting(home) as member:
        gone = member.datasets.withdraw(dataset)
    lines = [
        f"{gone.name} is withdrawn. Its open studies and standing approvals are cancelled, and its "
        "custodians delete their keys.",
        "Models that were already released are out of reach. `dataset get` still works.",
    ]
    report(json, _facts(gone), lines)


def _facts(dataset: "Dataset") -> dict[str, object]:
    return {"dataset": dataset.id, **vars(dataset)}


def _state(dataset: "Dataset") -> str:
    return "withdrawn" if dataset.withdrawn else "stored" if dataset.stored else "awaiting receipts"


def _counts(classes: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in classes.items())


def _storage(dataset: "Dataset") -> str:
    return f"Any {dataset.threshold} of {listed(dataset.holders)} can give it back to its owner."


def _custody(sealed: "Sealed") -> str:
    return (
        f"Version {sealed.version} is sealed with {sealed.features} features, for "
        f"{listed(sealed.classes)}. Any two of {listed(sealed.custodians)} could read those rows."
    )
