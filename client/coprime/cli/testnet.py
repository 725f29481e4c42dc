"""`coprime testnet`."""

import json as json_module
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from coprime.cli.options import Json, group
from coprime.cli.output import note, plain, report, reporting

app = group("A whole consortium on this machine, for trying things out.")

Folder = Annotated[Path, Argument(metavar="DIR")]


@app.command()
def up(
    folder: Folder,
    hospitals: Annotated[int, Option(metavar="N", help="For a new testnet.")] = 3,
    trustees: Annotated[int, Option(metavar="N", help="For a new testnet.")] = 0,
    real: Annotated[
        bool, Option("--real", help="Use anvil, Kubo and a SuperLink, fetching what is missing.")
    ] = False,
    json: Json = False,
) -> None:
    """Start or resume a testnet, print the members' homes once it is ready, and keep it running."""
    from coprime.testnet import Testnet
    from coprime_node.service import logs

    def ready(homes: dict[str, Path]) -> None:
        paths = {name: str(home) for name, home in homes.items()}
        typer.echo(
            json_module.dumps({"homes": paths}) if json else "\n".join(map(plain, paths.values()))
        )
        note("The testnet is ready. Use it from another terminal, and stop it with Ctrl-C.")

    logs.configure(logging.WARNING)
    note("Starting the testnet ...")
    with reporting():
        Testnet.up(folder, hospitals, trustees, real=real, ready=ready)


@app.command()
def phantoms(
    folder: Folder,
    patients: Annotated[int, Option(min=1, max=99_999, metavar="N")] = 300,
    seed: Annotated[int, Option(min=0, metavar="N", help="Each seed gives other patients.")] = 0,
    json: Json = False,
) -> None:
    """Write synthetic DICOM images and their labels.csv into a new folder."""
    from coprime.demo.phantoms import write_phantoms

    with reporting():
        write_phantoms(folder, patients, seed)
    written = f"{folder} holds synthetic images of {patients:,} patients."
    report(json, {"folder": folder, "patients": patients}, [written])
