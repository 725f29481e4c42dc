"""`coprime dataset check` and `coprime dataset repair`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from coprime.cli.options import TIMEOUT, DatasetName, Home, Json, Timeout
from coprime.cli.output import acting, progress_bar, report, table

if TYPE_CHECKING:
    from coprime._health import Health


def check(home: Home, dataset: DatasetName, json: Json = False) -> None:
    """Fetch and hash every share, and show the margin. Exits with 1 if any share is lacking."""
    with acting(home) as member, progress_bar("Checking") as progress:
        health = member.datasets.check(dataset, progress=progress)
    _show(json, health)


def repair(
    home: Home,
    dataset: DatasetName,
    replace: Annotated[
        list[str] | None, Option(metavar="NAME", help="Give this holder's seat to another member.")
    ] = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Have lost shares rebuilt now, without waiting for the daemons' own checks."""
    with acting(home, timeout) as member, progress_bar("Checking") as progress:
        health = member.datasets.repair(dataset, replace=replace or (), progress=progress)
    _show(json, health)


def _show(json: bool, health: "Health") -> None:
    rows = [
        (h.name, f"{h.intact:,} of {health.segments:,}", "active" if h.active else "suspended")
        for h in health.holders
    ]
    if health.margin < 0:
        verdict = (
            f"The active holders cannot restore it: a segment needs {health.threshold} shares."
        )
    else:
        verdict = f"It needs {health.threshold} holders, so it can lose {health.margin} more."
    advice = [f"To mend it: coprime dataset repair {health.dataset[:12]}"] * (not health.healthy)
    report(json, health, [*table(["Holder", "Intact shares", "State"], rows, ""), verdict, *advice])
    if not health.healthy:
        raise typer.Exit(1)
