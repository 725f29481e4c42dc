"""The `coprime` command. A command imports what it needs when it runs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from coprime.cli import (
    access,
    audit,
    backup,
    dataset,
    intake,
    member,
    model,
    node,
    standing,
    study,
    testnet,
)
from coprime.cli.options import Json, group
from coprime.cli.output import reporting

app = group("Hospitals archive medical images and train classifiers together, on encrypted shares.")
for module in testnet, node, member, dataset, access, study, model, audit:
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2])
study.app.add_typer(standing.app, name="standing")
node.app.command()(backup.backup)
node.app.command()(backup.restore)
app.command()(intake.check)
app.command()(intake.deid)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"coprime {version('coprime')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


@app.command()
def demo(
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A folder of labelled images. Without it, synthetic phantoms.",
        ),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The default with --data is resnet18."),
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Leave the testnet in this new folder.")
    ] = None,
    json: Json = False,
) -> None:
    """Run a consortium of three hospitals on this machine, from its founding to its audit."""
    from coprime.cli import demo as view
    from coprime_ml.spec import EXTRACTORS

    if features is not None and (features := features.strip().lower()) not in EXTRACTORS:
        raise typer.BadParameter(f"choose {' or '.join(EXTRACTORS)}.", param_hint="--features")
    with reporting():
        view.show(data, features, keep, json)
