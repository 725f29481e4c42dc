"""`coprime dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from coprime.cli import health, patient
from coprime.cli.options import (
    TIMEOUT,
    Classes,
    ClassFolders,
    ClassMap,
    Custodians,
    DatasetName,
    Features,
    Home,
    Images,
    Json,
    LabelsFile,
    Modalities,
    NewFolder,
    OneImagePerPatient,
    Slices,
    Timeout,
    Views,
    given,
    group,
    pairs,
)
from coprime.cli.output import acting, counted, listed, progress_bar, report, table
from coprime.cli.review import review

if TYPE_CHECKING:
    from coprime import Dataset
    from coprime.datasets import Added, Sealed

app = group("Archive images, get them back, and seal them for studies.")


@app.command()
def add(
    home: Home,
    folder: Images,
    name: Annotated[str | None, Option(help="Every member sees it.")] = None,
    labels: LabelsFile = None,
    class_folders: ClassFolders = False,
    one_image_per_patient: OneImagePerPatient = False,
    modalities: Modalities = None,
    views: Views = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """De-identify and archive a folder. The same name or folder again makes a new version."""
    from coprime import read_folder

    with acting(home, timeout) as member:
        images = read_folder(
            folder,
            class_folders=class_folders,
            one_image_per_patient=one_image_per_patient,
            **given(labels=labels, modalities=modalities, views=views),
        )
        with progress_bar("Archiving", len(images.sources)) as progress:
            _report_added(json, member.datasets.add(images, name, progress=progress))


@app.command()
def label(
    home: Home,
    dataset: DatasetName,
    labels: Annotated[Path | None, Argument(metavar="[FILE]", help="CSV or xlsx.")] = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Give or correct labels, and archive any images that were pushed to the dataset."""
    with acting(home, timeout) as member, progress_bar("Archiving") as progress:
        added = member.datasets.label(dataset, labels, progress=progress)
    _report_added(json, added)


@app.command()
def listen(
    home: Home,
    name: Annotated[str, Argument(help="The dataset's. It need not exist yet.")],
    callers: Annotated[list[str], Option("--allow", metavar="AE", help="A caller's AE title.")],
    title: Annotated[str | None, Option(metavar="AE", help="The default is COPRIME.")] = None,
    host: Annotated[str | None, Option(help="The default is 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="The default is 11112.")] = None,
    certificate: Annotated[Path | None, Option(metavar="PEM", help="For TLS.")] = None,
    key: Annotated[Path | None, Option(metavar="PEM", help="For TLS.")] = None,
    caller_authority: Annotated[
        Path | None, Option(metavar="PEM", help="Callers need a certificate that it signed.")
    ] = None,
) -> None:
    """Take DICOM pushes from a PACS until SIGTERM or Ctrl-C. Prints the port once it is ready."""
    from coprime_node.service import logs
    from coprime_node.service.processes import stop_signal

    logs.configure()
    tls = given(certificate=certificate, key=key, caller_authority=caller_authority)
    place, stop = given(title=title, host=host, port=port), stop_signal()
    with (
        acting(home) as member,
        member.datasets.listen(name, callers=callers, **place, **tls) as bound,
    ):
        echo(bound)
        stop.wait()


for command in review, patient.erase, health.check, health.repair:
    app.command()(command)


@app.command("list")
def list_(
    home: Home,
    modalities: Modalities = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Only those that have it.")
    ] = None,
    min_patients: Annotated[int | None, Option(metavar="N")] = None,
    min_images: Annotated[int | None, Option(metavar="N", help="Of those classes.")] = None,
    json: Json = False,
) -> None:
    """Browse every member's datasets. Counts are rounded to tens."""
    wanted = given(
        modalities=modalities, classes=classes, min_patients=min_patients, min_images=min_images
    )
    with acting(home) as member:
        datasets = member.datasets.list(**wanted)
    rows = [
        (
            *(d.id[:12], f"{d.owner}/{d.name}", d.version, _state(d), " ".join(d.modalities)),
            *(d.price, d.patients, counted(d.classes)),
        )
        for d in datasets
    ]
    headings = ["Id", "Dataset", "Version", "State", "Modality", "Price", "Patients", "Images"]
    empty = "No dataset fits." if wanted else "There are no datasets yet."
    report(json, list(map(_facts, datasets)), table(headings, rows, empty))


@app.command()
def describe(
    home: Home,
    dataset: DatasetName,
    description: Annotated[str | None, Option(metavar="TEXT", help="Name no patient.")] = None,
    modality: Annotated[
        str | None, Option(metavar="CODE", help="Of the files that do not say, such as DX.")
    ] = None,
    price: Annotated[str | None, Option(help="For a grant, like '1500 EUR', or free.")] = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Change what the catalogue tells every member about your dataset."""
    with acting(home, timeout) as member:
        found = member.datasets.describe(
            dataset, description=description, modality=modality, price=price
        )
    report(json, _facts(found), _card(found))


@app.command()
def show(home: Home, dataset: DatasetName, json: Json = False) -> None:
    """Describe a dataset. Its owner also sees exact counts and its seals."""
    with acting(home) as member:
        found = member.datasets.show(dataset)
        details = member.datasets.details(found) if found.owner == member.name else None
    lines = _card(found)
    if details:
        lines += [
            f"Patients: {details.patients:,}, of whom {details.held_out_patients:,} are held out.",
            f"Images: {counted(details.classes)}.",
            f"Held for review: {counted(details.held)}.",
            f"Without a label: {details.unlabelled:,}.",
            f"Pictures that need a release before a grant: {details.unreviewed:,}.",
            *map(_custody, details.seals),
        ]
    else:
        lines += [
            f"Patients: about {found.patients:,}.",
            f"Images: about {counted(found.classes)}.",
            f"Files that could be granted: about {found.grantable:,}.",
        ]
    report(json, _facts(found) | (vars(details) if details else {}), [*lines, _storage(found)])


@app.command()
def seal(
    home: Home,
    dataset: DatasetName,
    features: Features = None,
    classes: Classes = None,
    class_map: ClassMap = None,
    slices: Slices = None,
    custodians: Custodians = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Seal the training rows ahead of a study. An approval does this when it is needed."""
    terms = given(
        features=features,
        classes=classes,
        class_map=pairs(class_map),
        slices=slices,
        custodians=custodians,
    )
    with acting(home, timeout) as member, progress_bar("Sealing") as progress:
        sealed = member.datasets.seal(dataset, progress=progress, **terms)
    report(json, sealed, [_custody(sealed)])


@app.command()
def get(
    home: Home,
    dataset: DatasetName,
    out: NewFolder,
    json: Json = False,
) -> None:
    """Write a dataset's de-identified files and labels.csv back from the archive."""
    with acting(home) as member, progress_bar("Restoring") as progress:
        count = member.datasets.get(dataset, out, progress=progress)
    report(json, {"files": count, "folder": out}, [f"{count:,} files are in {out}."])


@app.command()
def withdraw(home: Home, dataset: DatasetName, json: Json = False) -> None:
    """Take a dataset out of all studies and grants for good. Its archive stays."""
    with acting(home) as member:
        gone = member.datasets.withdraw(dataset)
    lines = [
        f"{gone.name} is withdrawn. Its open studies, standing approvals and grants are cancelled, "
        "and its custodians delete their keys.",
        "Models that were already released are out of reach. `dataset get` still works.",
    ]
    report(json, _facts(gone), lines)


def _facts(dataset: "Dataset") -> dict[str, object]:
    return {"dataset": dataset.id, **vars(dataset)}


def _card(dataset: "Dataset") -> list[str]:
    return [
        f"{dataset.owner}/{dataset.name}, version {dataset.version}: {_state(dataset)}",
        *filter(None, [dataset.description]),
        f"Id: {dataset.id}",
        f"Modality: {', '.join(dataset.modalities) or 'not given'}. Price: {dataset.price}. "
        f"Size: about {dataset.megabytes:,} MB.",
    ]


def _state(dataset: "Dataset") -> str:
    return "withdrawn" if dataset.withdrawn else "stored" if dataset.stored else "awaiting receipts"


def _report_added(json: bool, added: "Added") -> None:
    dataset = added.dataset
    lines = [
        *(f"Left out: {problem}" for problem in added.problems),
        f"Dataset {dataset.name} ({dataset.id[:12]}), version {dataset.version}, has "
        f"{added.images:,} images of {added.patients:,} patients. {added.new:,} are new.",
        *[f"{added.erased:,} images of erased patients were left out."] * bool(added.erased),
        *[f"{added.held:,} are held: see `coprime dataset review`."] * bool(added.held),
        *[f"{added.unlabelled:,} await labels: see `coprime dataset label`."]
        * bool(added.unlabelled),
        _storage(dataset),
    ]
    report(json, _facts(dataset) | vars(added) | {"dataset": dataset.id}, lines)


def _storage(dataset: "Dataset") -> str:
    return f"Any {dataset.threshold} of {listed(dataset.holders)} can give it back to its owner."


def _custody(sealed: "Sealed") -> str:
    return (
        f"Version {sealed.version} is sealed with {sealed.features} features, for "
        f"{listed(sealed.classes)}. Any two of {listed(sealed.custodians)} could read those rows."
    )
