"""`coprime audit`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coprime.cli import patient
from coprime.cli.options import Json, Rpc, Timeout, given, group
from coprime.cli.output import acting, note, report, reporting, table

if TYPE_CHECKING:
    from coprime.audit import Verdict
    from coprime_ledger.ledger import Ledger

app = group("Ask the ledger who used what, when, and under whose approval. It needs no key.")

Bundle = Annotated[Path | None, Argument(metavar="[BUNDLE]", help="From `audit export`.")]
Home = Annotated[
    Path | None,
    Option(envvar="COPRIME_HOME", metavar="DIR", help="A member's, which adds datasets' names."),
]
Fingerprint = Annotated[
    str | None, Option(metavar="HEX", help="The consortium's, or the hash of an earlier verdict.")
]
Time = Annotated[str | None, Option(metavar="TIME", help="2027-01-31, or 2027-01-31T14:00. UTC.")]
SIGNING_SECONDS = 20.0


@contextmanager
def _source(
    bundle: Path | None, rpc: str | None, home: Path | None, fingerprint: str | None
) -> Iterator[tuple["Ledger | Path", Callable[[], dict[str, str]]]]:
    """The events, and a way to get the names that members gave to things."""
    if bool(bundle and rpc) or not (bundle or rpc or home):
        raise typer.BadParameter("give one of a bundle, --rpc and --home.")
    from coprime.audit import connect

    with reporting():
        if bundle or rpc:
            yield bundle or connect(str(rpc), fingerprint), dict
        else:
            with acting(Path(str(home))) as member:
                yield member.ledger, member.names


@app.command()
def log(
    bundle: Bundle = None,
    rpc: Rpc = None,
    home: Home = None,
    fingerprint: Fingerprint = None,
    member: Annotated[str | None, Option(metavar="NAME")] = None,
    dataset: Annotated[str | None, Option(metavar="ID")] = None,
    study: Annotated[str | None, Option(metavar="ID")] = None,
    since: Time = None,
    until: Time = None,
    csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    json: Json = False,
) -> None:
    """List the trail's events in plain words."""
    if csv and json:
        raise typer.BadParameter("give only one of --csv and --json.")
    filters = given(member=member, dataset=dataset, study=study, since=since, until=until)
    with _source(bundle, rpc, home, fingerprint) as (source, names):
        from coprime import audit

        found = audit.log(source, fingerprint=fingerprint, names=names(), **filters)
    if csv:
        audit.write_csv(found, sys.stdout)
    else:
        rows = ((entry.number, entry.time[:19].replace("T", " "), entry.text) for entry in found)
        report(
            json,
            found,
            [] if json else table(["Event", "Time (UTC)", "What"], rows, "No event fits."),
        )


app.command()(patient.patient)


@app.command()
def verify(
    bundle: Bundle = None,
    rpc: Rpc = None,
    home: Home = None,
    fingerprint: Fingerprint = None,
    patient_report: Annotated[
        Path | None, Option(metavar="FILE", help="From `audit patient`, to check as well.")
    ] = None,
    json: Json = False,
) -> None:
    """Replay the trail and check its rules. Exits with 1 if a check fails."""
    with _source(bundle, rpc, home, fingerprint) as (source, _):
        from coprime import audit

        verdict = audit.verify(source, fingerprint, patient_report=patient_report)
    _conclude(json, verdict, {})


@app.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE")],
    rpc: Rpc = None,
    home: Home = None,
    fingerprint: Fingerprint = None,
    timeout: Timeout = SIGNING_SECONDS,
    json: Json = False,
) -> None:
    """Write the trail and the voters' signatures as a JSON bundle, which verifies offline."""
    with _source(None, rpc, home, fingerprint) as (ledger, _):
        from coprime import audit

        assert not isinstance(ledger, Path)
        signed, events = audit.export(ledger, file, timeout=timeout)
    if signed < events:
        note(f"The last {events - signed:,} events still lack the signatures of a majority.")
    facts = {"bundle": file, "events": signed, "unsigned": events - signed}
    report(json, facts, [f"{file} has the trail up to event {signed}."])


@app.command("report")
def report_(
    bundle: Bundle = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("audit.html"),
    rpc: Rpc = None,
    home: Home = None,
    fingerprint: Fingerprint = None,
    json: Json = False,
) -> None:
    """Write one HTML page for a compliance officer. Exits with 1 if a check fails."""
    with _source(bundle, rpc, home, fingerprint) as (source, names):
        from coprime import audit

        verdict = audit.report(source, out, fingerprint=fingerprint, names=names())
    _conclude(json, verdict, {"report": out})


def _conclude(json: bool, verdict: "Verdict", written: dict[str, Path]) -> None:
    lines = [
        *str(verdict).splitlines(),
        *[f"The hash at event {verdict.events} is {verdict.head}."] * verdict.ok,
        *(f"The {what} is in {path}." for what, path in written.items()),
    ]
    report(json, {"ok": verdict.ok, **vars(verdict), **written}, lines)
    if not verdict.ok:
        raise typer.Exit(1)
