"""The options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

Home = Annotated[
    Path, Option("--home", envvar="COPRIME_HOME", metavar="DIR", help="The member's home.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Timeout = Annotated[
    float, Option(min=0, metavar="SECONDS", help="How long to wait for the daemons.")
]
TIMEOUT = 600.0

DatasetName = Annotated[str, Argument(metavar="DATASET", help="An id, a name, or owner/name.")]
StudyId = Annotated[str, Argument(metavar="STUDY", help="Its id, or eight digits or more of it.")]

Features = Annotated[str | None, Option(metavar="NAME", help="resnet18 (the default) or pixels.")]
Classes = Annotated[
    list[str] | None,
    Option("--class", metavar="NAME", help="Repeat for each class. The default is all of them."),
]
Custodians = Annotated[
    list[str] | None,
    Option("--custodian", metavar="NAME", help="Give three. The default is the first to join."),
]
Steward = Annotated[
    str | None,
    Option(
        envvar="COPRIME_STEWARD", metavar="NAME", help="Who approves. The default is your login."
    ),
]
Ethics = Annotated[str, Option(metavar="REF", help="The ethics reference. It stays in the home.")]


def group(purpose: str) -> Typer:
    return Typer(
        help=purpose,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def given(**options: object) -> dict[str, Any]:
    """The options that were set, so that the defaults stand in the API alone."""
    return {name: value for name, value in options.items() if value not in (None, [])}
