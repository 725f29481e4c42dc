"""The demo on a terminal: progress on standard error, and the result on standard output."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from coprime.cli.output import note, plain, progress_bar
from coprime.demo.report import Narrator, Report
from coprime.demo.run import run_demo
from coprime_node.parallel import Progress, silent


class Terminal(Narrator):
    def say(self, text: str) -> None:
        note(f"    {text}")

    @contextmanager
    def stage(self, title: str, images: int | None) -> Iterator[Progress]:
        note(f"{title} ...")
        with progress_bar("   ", images) if images else nullcontext(silent) as progress:
            yield progress


def show(data: Path | None, features: str | None, keep: Path | None, as_json: bool) -> None:
    report = run_demo(data, features=features, keep=keep, narrator=Terminal())
    if as_json:
        typer.echo(json.dumps(report.to_json(), indent=2))
    else:
        _print(report)
    if not report.ok:
        raise typer.Exit(1)


def _print(report: Report) -> None:
    table = Table("Model", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in "Accuracy", "Balanced accuracy", "AUC":
        table.add_column(heading, justify="right")
    models = {f"{name} alone": metrics for name, metrics in report.alone.items()} | {
        f"blind private (ε = {report.epsilon:g})": report.blind_private,
        f"federated private (ε = {report.epsilon:g})": report.federated_private,
        "blind exact (not private)": report.blind_exact,
        "pooled plaintext": report.plaintext,
    }
    for name, score in models.items():
        auc = "n/a" if score.auc is None else f"{score.auc:.3f}"
        table.add_row(name, f"{score.accuracy:.1%}", f"{score.balanced_accuracy:.1%}", auc)

    kind = "synthetic images" if report.synthetic else "images"
    typer.echo(f"\nOn {report.held_out_images:,} held-out {kind}, with {report.features} features:")
    Console(highlight=False).print(table)
    checks = {
        "Exact statistics equal the plaintext rows', bit for bit": report.statistics_identical,
        "Every file was restored with one block store gone": report.restored,
        f"The audit passed, over {report.transactions} transactions": report.audit_ok,
    }
    for claim, held in checks.items():
        typer.echo(f"{claim}: {'yes' if held else 'NO'}")
    typer.echo(f"The picture is in {plain(report.picture)}")
