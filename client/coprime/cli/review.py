"""`coprime dataset review`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from coprime.cli.options import TIMEOUT, DatasetName, Home, Json, Steward, Timeout, given
from coprime.cli.output import acting, progress_bar, report, table

if TYPE_CHECKING:
    from coprime.review import Waiting


def review(
    home: Home,
    dataset: DatasetName,
    files: Annotated[
        list[str] | None, Option("--file", metavar="ID", help="Repeat for each.")
    ] = None,
    devices: Annotated[
        list[str] | None, Option("--device", metavar="ID", help="All its waiting files.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Every waiting file.")] = False,
    release: Annotated[bool, Option("--release", help="They identify nobody.")] = False,
    mask: Annotated[
        list[str] | None,
        Option(metavar="X,Y,WIDTH,HEIGHT", help="Blank this box in every frame, and release."),
    ] = None,
    drop: Annotated[bool, Option("--drop", help="Take them out of the dataset for good.")] = False,
    sheet: Annotated[Path, Option(metavar="FILE", help="Where to draw.")] = Path("review.png"),
    page: Annotated[int, Option(min=1, metavar="N", help="Of the sheet.")] = 1,
    steward: Steward = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """List the files that await a steward and draw a contact sheet, or decide on some of them."""
    asked: dict[Literal["release", "mask", "drop"], object] = {
        "release": release,
        "mask": mask,
        "drop": drop,
    }
    actions, choice = [name for name in asked if asked[name]], given(files=files, devices=devices)
    if len(actions) > 1 or (actions and every == bool(choice)):
        raise typer.BadParameter(
            "give one of --release, --mask and --drop, with --file, --device or --all."
        )
    boxes = list(map(_box, mask or []))
    with acting(home, timeout) as member:
        if actions:
            with progress_bar("Masking") as progress:
                added = member.review.decide(
                    dataset,
                    actions[0],
                    every=every,
                    boxes=boxes,
                    steward=steward,
                    progress=progress,
                    **choice,
                )
            decision = member.review.record(added.dataset)[-1]
            version = added.dataset.version
            done = f"Version {version} records: {decision.action} {len(decision.files):,} files."
            report(json, vars(decision) | {"version": version}, [done])
            return
        waiting, record = member.review.list(dataset, **choice), member.review.record(dataset)
        pages = member.review.sheet(dataset, sheet, page=page, **choice) if waiting else 0
    lines = [
        *(
            f"{d.time[:10]}: {d.steward} chose to {d.action} {len(d.files):,} files."
            for d in record
        ),
        *_by_device(waiting),
        *[f"Page {page} of {pages} is in {sheet}. It may show patients: delete it after."]
        * bool(pages),
    ]
    report(
        json,
        {"waiting": waiting, "record": record, "sheet": pages and sheet, "pages": pages},
        lines,
    )


def _by_device(waiting: Sequence["Waiting"]) -> list[str]:
    groups = Counter((w.device_id, w.device, "no" if w.held else "yes", w.reason) for w in waiting)
    rows = [(id_, device, f"{count:,}", *state) for (id_, device, *state), count in groups.items()]
    return table(["Id", "Device", "Files", "In studies", "Why"], rows, "No file awaits a review.")


def _box(text: str) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise typer.BadParameter(
            "give four whole numbers, like 0,0,640,40.", param_hint="--mask"
        ) from None
    return x, y, width, height
