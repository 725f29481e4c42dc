"""The options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, Typer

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

NewFolder = Annotated[Path, Argument(help="A new or empty folder.")]
PURPOSES = "research, quality-improvement, public-health or commercial."

Rpc = Annotated[str | None, Option(metavar="URL", help="The chain's endpoint.")]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Where others reach this member's Kubo.")
]
KeyFile = Annotated[
    Path | None, Option(metavar="FILE", help="Where to keep the key that encrypts the others.")
]

Images = Annotated[Path, Argument(metavar="DIR", help="A folder of images.")]
LabelsFile = Annotated[
    Path | None, Option(metavar="FILE", help="The default is labels.csv or labels.xlsx in DIR.")
]
ClassFolders = Annotated[
    bool, Option("--class-folders", help="The folders in DIR are classes, however few they hold.")
]
OneImagePerPatient = Annotated[
    bool, Option("--one-image-per-patient", help="Images with no patient are each of another one.")
]
Modalities = Annotated[
    list[str] | None, Option("--modality", metavar="CODE", help="Take only these, such as DX.")
]
Views = Annotated[
    list[str] | None, Option("--view", metavar="CODE", help="Take only these, such as PA.")
]
KeepPrivate = Annotated[
    list[str] | None,
    Option(metavar="GROUP,CREATOR,ELEMENT", help="A private DICOM attribute that is safe to keep."),
]

Slices = Annotated[int | None, Option(metavar="N", help="To take from a volume. The default is 5.")]
ClassMap = Annotated[
    list[str] | None,
    Option("--map", metavar="YOURS=THEIRS", help="Count one of your classes as the study's."),
]
Features = Annotated[
    str | None,
    Option(metavar="NAME", help="resnet18 (the default), dinov2-small, inception-v3 or pixels."),
]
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


def pairs(typed: list[str] | None, option: str = "--map") -> dict[str, str]:
    halves = [text.rpartition("=") for text in typed or []]
    found = {own: wanted for own, _, wanted in halves}
    if len(found) < len(halves) or not all([*found, *found.values()]):
        raise BadParameter("give each name once, with an = and a value.", param_hint=option)
    return found


def given(**options: object) -> dict[str, Any]:
    """The options that were set, so that the defaults stand in the API alone."""
    return {name: value for name, value in options.items() if value not in (None, [])}
