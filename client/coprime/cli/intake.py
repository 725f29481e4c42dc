"""`coprime check` and `coprime deid`, which need no node."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from coprime.cli.options import (
    ClassFolders,
    Images,
    Json,
    KeepPrivate,
    LabelsFile,
    Modalities,
    OneImagePerPatient,
    Views,
    given,
)
from coprime.cli.output import counted, progress_bar, report, reporting
from coprime_ledger.errors import BadInput


def check(
    folder: Images,
    labels: LabelsFile = None,
    class_folders: ClassFolders = False,
    one_image_per_patient: OneImagePerPatient = False,
    modalities: Modalities = None,
    views: Views = None,
    json: Json = False,
) -> None:
    """Read a folder as `dataset add` would, and change nothing. Exits with 1 on any problem."""
    from coprime.intake import check as check_folder
    from coprime_node.intake.folder import Folder, read_folder
    from coprime_node.intake.labels import Problem

    with reporting():
        try:
            images = read_folder(
                folder,
                class_folders=class_folders,
                one_image_per_patient=one_image_per_patient,
                **given(labels=labels, modalities=modalities, views=views),
            )
        except BadInput as error:
            images = Folder(folder, (), {}, (Problem("The whole folder", str(error)),))
        with progress_bar("Checking", len(images.sources)) as progress:
            found = check_folder(images, progress=progress)
    why = ", ".join(f"{reason} ({count:,})" for reason, count in found.held_for.items())
    lines = [
        *(f"Problem: {problem}" for problem in found.problems),
        f"{found.images:,} images of {found.patients:,} patients. Labels: {counted(found.labels)}.",
        *[f"{found.unlabelled:,} have no label yet."] * bool(found.unlabelled),
        *[f"{found.held:,} would be held for review: {why}."] * bool(found.held),
        *[f"{found.filtered:,} are of another modality or view."] * bool(found.filtered),
    ]
    report(json, found, lines)
    if found.problems:
        raise typer.Exit(1)


def deid(
    source: Annotated[Path, Argument(metavar="SRC", help="It is never changed.")],
    target: Annotated[Path, Argument(metavar="DST")],
    key_file: Annotated[
        Path | None, Option(metavar="FILE", help="The default is in your configuration folder.")
    ] = None,
    keep_private: KeepPrivate = None,
    with_held: Annotated[
        bool, Option("--with-held", help="Write held files too, into DST/held, to look through.")
    ] = False,
    json: Json = False,
) -> None:
    """Write pseudonymised copies of a folder's files. Exits with 1 if any file fails."""
    from coprime.intake import deidentify

    with reporting(), progress_bar("De-identifying") as progress:
        done = deidentify(
            source,
            target,
            key_file=key_file,
            keep_private=keep_private or (),
            with_held=with_held,
            progress=progress,
        )
    lines = [
        *(f"Held: {file}" for file in done.held_files),
        *(f"Failed: {problem}" for problem in done.problems),
        f"{done.written:,} files are in {target}. {done.held:,} are held, {done.failed:,} failed, "
        f"and {done.skipped:,} are not images.",
        "They are pseudonymised, not anonymous. Nothing has looked for text in their pixels.",
        f"The key is in {done.key_file}. Keep it, and never send it with them.",
    ]
    report(json, done, lines)
    if done.failed:
        raise typer.Exit(1)
