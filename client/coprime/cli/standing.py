"""`coprime study standing`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coprime.cli.options import (
    TIMEOUT,
    Classes,
    ClassMap,
    Custodians,
    Ethics,
    Features,
    Home,
    Json,
    Slices,
    Steward,
    Timeout,
    given,
    group,
    pairs,
)
from coprime.cli.output import acting, listed, progress_bar, report

if TYPE_CHECKING:
    from coprime.standing import Standing

app = group("Approve private studies in advance, so that they run while you are offline.")


@app.command()
def add(
    home: Home,
    datasets: Annotated[list[str], Argument(metavar="DATASET...", help="They share no patient.")],
    recipients: Annotated[
        list[str], Option("--recipient", metavar="NAME", help="Repeat for each.")
    ],
    purposes: Annotated[
        list[str] | None, Option("--purpose", help="Repeat for each. The default is research.")
    ] = None,
    studies: Annotated[int | None, Option(metavar="N", help="The default is 1.")] = None,
    epsilon: Annotated[float | None, Option(help="For each study. The default is 4.")] = None,
    days: Annotated[float | None, Option(help="Until it expires. The default is 90.")] = None,
    features: Features = None,
    classes: Classes = None,
    class_map: ClassMap = None,
    slices: Slices = None,
    custodians: Custodians = None,
    steward: Steward = None,
    ethics: Ethics = "",
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Give a standing approval. Its whole reserve is charged now, and is not given back."""
    terms = given(
        purposes=purposes,
        studies=studies,
        epsilon=epsilon,
        days=days,
        features=features,
        classes=classes,
        class_map=pairs(class_map),
        slices=slices,
        custodians=custodians,
        steward=steward,
    )
    with acting(home, timeout) as member, progress_bar("Sealing") as progress:
        added = member.standing.add(
            datasets, recipients=recipients, ethics=ethics, progress=progress, **terms
        )
    report(json, added, _told(added))


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List the standing approvals that you gave, or that name you."""
    with acting(home) as member:
        found = member.standing.list()
    report(json, found, [line for each in found for line in _told(each)] or ["There are none."])


@app.command()
def revoke(
    home: Home, approval: Annotated[str, Argument(metavar="ID")], json: Json = False
) -> None:
    """End a standing approval, and cancel the open studies that rest on it."""
    with acting(home) as member:
        revoked = member.standing.revoke(approval)
    report(json, revoked, _told(revoked))


def _told(standing: "Standing") -> list[str]:
    return [
        f"Standing approval {standing.id[:12]} of {standing.owner}: {standing.status}",
        f"  Data: {listed(standing.datasets)}",
        f"  For: {listed(standing.recipients)}, for {listed(standing.purposes)}, "
        f"until {standing.expires[:10]}",
        f"  Studies of: {listed(standing.classes)}, with {standing.features} features",
        f"  Custodians: {listed(standing.custodians)}. Any two of them could read the rows.",
        f"  Budget: ε = {standing.reserved_epsilon:.2f} reserved, {standing.epsilon_left:.2f} left",
        f"  Studies so far: {len(standing.studies)}",
    ]
