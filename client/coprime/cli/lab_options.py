"""The options that several of the lab's commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Quick = Annotated[bool, Option("--quick", help="Train for seconds, only to see that it runs.")]
NewFile = Annotated[Path, Argument(help="A new file.")]
