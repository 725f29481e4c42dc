"""`coprime access`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coprime.cli.options import (
    PURPOSES,
    TIMEOUT,
    Classes,
    DatasetName,
    Ethics,
    Home,
    Json,
    NewFolder,
    Steward,
    Timeout,
    given,
    group,
)
from coprime.cli.output import acting, counted, listed, progress_bar, report, table

if TYPE_CHECKING:
    from coprime.access import Request, Scope

app = group("Ask for another hospital's files, decide on requests, and fetch what is granted.")

RequestId = Annotated[str, Argument(metavar="REQUEST", help="Its id, or eight digits or more.")]
Patients = Annotated[int | None, Option(min=1, metavar="N", help="Only this many, taken by lot.")]


@app.command()
def request(
    home: Home,
    dataset: DatasetName,
    purpose: Annotated[str, Option(help=PURPOSES)],
    reason: Annotated[str, Option(help="For the steward. Every member can read it.")] = "",
    classes: Classes = None,
    patients: Patients = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only the request's id.")] = False,
    json: Json = False,
) -> None:
    """Ask for a dataset's de-identified files, at its present price."""
    with acting(home) as member:
        part = given(classes=classes, patients=patients)
        made = member.access.request(dataset, purpose=purpose, reason=reason, **part)
    report(json, _facts(made), [made.id] if quiet else _told(made))


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List the requests that you made, and those for your datasets."""
    with acting(home) as member:
        found = member.access.list()
    rows = [
        (r.id[:12], r.status, r.grantee, r.dataset, r.purpose, r.price, r.expires[:10], r.releases)
        for r in found
    ]
    headings = ["Id", "State", "Grantee", "Dataset", "Purpose", "Price", "Until", "Releases"]
    lines = table(headings, rows, "There are no requests yet.")
    report(json, list(map(_facts, found)), [*lines, *(_outdated(r) for r in found if r.outdated)])


@app.command()
def show(home: Home, request: RequestId, json: Json = False) -> None:
    """Explain a request. Its dataset's owner also sees how many files and patients it covers."""
    with acting(home) as member:
        found = member.access.show(request)
        scope = member.access.scope(found) if found.owner == member.name else None
    report(json, _facts(found) | {"scope": scope}, _told(found, scope))


@app.command()
def grant(
    home: Home,
    request: RequestId,
    days: Annotated[float | None, Option(help="Until it expires. The default is 30.")] = None,
    classes: Classes = None,
    patients: Patients = None,
    files: Annotated[
        list[str] | None, Option("--file", metavar="ID", help="Only this file. Repeat for each.")
    ] = None,
    steward: Steward = None,
    ethics: Ethics = "",
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Grant what was asked for, or a part of it."""
    part = given(days=days, classes=classes, patients=patients, files=files)
    with acting(home, timeout) as member:
        found = member.access.grant(request, steward=steward, ethics=ethics, **part)
        scope = member.access.scope(found)
    report(json, _facts(found) | {"scope": scope}, _told(found, scope))


@app.command()
def refuse(home: Home, request: RequestId, json: Json = False) -> None:
    """Refuse a request."""
    with acting(home) as member:
        found = member.access.refuse(request)
    report(json, _facts(found), _told(found)[:1])


@app.command()
def revoke(home: Home, request: RequestId, json: Json = False) -> None:
    """Stop further releases. What has been fetched cannot be recalled."""
    with acting(home) as member:
        found = member.access.revoke(request)
    fetched = f"What {found.grantee} has fetched cannot be recalled."
    report(json, _facts(found), [_told(found)[0], *[fetched] * bool(found.releases)])


@app.command()
def fetch(
    home: Home, request: RequestId, out: NewFolder, timeout: Timeout = TIMEOUT, json: Json = False
) -> None:
    """Write the granted files and their labels.csv into a folder."""
    with acting(home, timeout) as member, progress_bar("Fetching") as progress:
        count = member.access.fetch(request, out, progress=progress)
    report(json, {"files": count, "folder": out}, [f"{count:,} files are in {out}."])


def _facts(request: "Request") -> dict[str, object]:
    return {"request": request.id, **vars(request)}


def _outdated(request: "Request") -> str:
    return (
        f"A patient of {request.dataset} has been erased since {request.id[:12]} was fetched. "
        "That copy should be deleted, and fetched again."
    )


def _told(request: "Request", scope: "Scope | None" = None) -> list[str]:
    id_, until = request.id[:12], f", until {request.expires[:10]}" * (request.status == "granted")
    what = f"the {listed(request.classes)} files" if request.classes else "the files"
    whose = f" of {request.patients:,} patients" if request.patients else ""
    lines = [
        f"Request {id_}: {request.status}{until}.",
        f"{request.grantee} asks for {what}{whose} in {request.dataset}, for {request.purpose}.",
        *[f'In its own words: "{request.reason}"'] * bool(request.reason),
        f"The price is {request.price}." if request.price != "free" else "There is no price.",
    ]
    if scope:
        lines += [
            f"It covers {scope.files:,} files of {scope.patients:,} of your patients: "
            f"{counted(scope.classes)}.",
            *[f"{scope.unreviewed:,} more stay out unless `coprime dataset review` releases them."]
            * bool(scope.unreviewed),
            "The files are pseudonymised, not anonymous, and cannot be recalled once fetched.",
        ]
    if request.status == "requested":
        lines.append(f"{request.owner} can run: coprime access grant {id_}, or refuse {id_}")
    elif request.status == "granted":
        lines.append(f"{request.grantee} can run: coprime access fetch {id_} FOLDER")
    return [*lines, *[_outdated(request)] * request.outdated]
