"""`coprime lab flows`."""

from collections.abc import Iterable
from contextlib import suppress
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from coprime import lab
from coprime.cli.lab_options import NewFile, Quick
from coprime.cli.options import Json, group
from coprime.cli.output import note, plain, report, reporting, table

if TYPE_CHECKING:
    from coprime.lab.flows import Score

app = group("Detect intrusions in NSL-KDD or CIDDS-001 flows, with a fuzzy deep network.")

Flows = Annotated[Path, Argument(help="A file of labelled flows.")]
Network = Annotated[Path, Argument(help="The file that `train` wrote.")]


@app.command()
def train(
    flows: Flows,
    network: NewFile,
    test: Annotated[Path | None, Option(metavar="FILE", help="Also score on these flows.")] = None,
    seed: Annotated[int, Option(min=0, max=1 << 32, metavar="N", help="Another split.")] = 0,
    quick: Quick = False,
    json: Json = False,
) -> None:
    """Train and save a detector, and score it beside gradient-boosted trees."""
    with reporting():
        scores = lab.train_detector(flows, network, test=test, seed=seed, quick=quick)
    saved = f"The wary fuzzy network, which also distrusts what it has not seen, is in {network}."
    report(json, {"scores": scores, "network": network}, [*_table(scores), saved])


@app.command()
def score(network: Network, flows: Flows, json: Json = False) -> None:
    """Score a saved detector."""
    with reporting():
        scored = lab.score_flows(network, flows)
    report(json, scored, _table([scored]))


@app.command()
def watch(
    network: Network,
    log: Annotated[Path, Argument(help="A file of flows, which may be growing.")],
    threshold: Annotated[
        float, Option(min=0, max=1, metavar="P", help="The least probability for an alert.")
    ] = 0.5,
    once: Annotated[bool, Option("--once", help="Stop at the end of the log.")] = False,
    json: Json = False,
) -> None:
    """Follow a log until Ctrl-C, and print a line for each alert. Nothing is blocked."""
    with reporting(), suppress(KeyboardInterrupt):
        for alert in lab.follow_flows(network, log, threshold=threshold, once=once, notify=note):
            line = f"Alert on line {alert.line}, {alert.probability:.0%}: {alert.flow}"
            echo(dumps(vars(alert)) if json else plain(line))


def _table(scores: Iterable["Score"]) -> list[str]:
    rows = [
        (
            *(s.detector, s.data, f"{s.flows:,}"),
            *("" if x is None else f"{x:.2%}" for x in (s.accuracy, s.recall, s.false_alarms)),
        )
        for s in scores
    ]
    return table(["Detector", "On", "Flows", "Accuracy", "Recall", "False alarms"], rows, "")
