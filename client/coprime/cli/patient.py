"""`coprime dataset erase` and `coprime audit patient`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coprime.cli.options import Home, Json, Steward, Timeout
from coprime.cli.output import acting, listed, note, report, table

if TYPE_CHECKING:
    from coprime.audit.statement import Use
    from coprime.patients import Erasure

NUMBER = "The hospital's own number for the patient."
ACKNOWLEDGEMENT_SECONDS = 60.0


def erase(
    home: Home,
    patient: Annotated[str, Option(metavar="ID", help=NUMBER)],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what it would do.")] = False,
    absent: Annotated[bool, Option("--absent", help="The patient has not arrived yet.")] = False,
    steward: Steward = None,
    timeout: Timeout = ACKNOWLEDGEMENT_SECONDS,
    json: Json = False,
) -> None:
    """Erase a patient from every dataset, for good. Run it again for an up-to-date receipt."""
    with acting(home, timeout) as member:
        found = member.patients.preview_erasure(patient, absent=absent)
        if not (dry_run or found.id):
            for line in _told(found):
                note(line)
            if not (yes or (sys.stdin.isatty() and typer.confirm("Erase?", err=True))):
                note("Nothing was erased. To go ahead without being asked, add --yes.")
                raise typer.Exit(1)
            note("")
        if not dry_run:
            found = member.patients.erase(patient, steward=steward, absent=absent)
    report(json, found, _told(found))


def patient(
    home: Home,
    patient: Annotated[str, Argument(metavar="ID", help=NUMBER)],
    out: Annotated[Path | None, Option(metavar="FILE", help="For the signed report.")] = None,
    json: Json = False,
) -> None:
    """Say who used a patient's images, and under whose approval. Run it at their hospital."""
    with acting(home) as member:
        found = member.patients.report(patient)
        if out:
            found.save(out)
    lines = [
        f"{found.hospital} knows this patient as {found.patient}.",
        *(f"Dataset {each.name} has {each.files:,} of their files." for each in found.archived),
        *(
            [f"They have been erased, under notice {found.erasure.hex()[:12]}."]
            if found.erasure
            else []
        ),
        *_uses(found.uses),
        f"The signed report is in {out}. An auditor checks it with `audit verify --patient-report`."
        if out
        else "For the signed report, add --out FILE.",
    ]
    report(json, found, lines)


def _told(erasure: "Erasure") -> Iterator[str]:
    if erasure.id:
        by = f" by {erasure.steward}" * bool(erasure.steward)
        state = "complete" if erasure.complete else "NOT COMPLETE"
        yield f"Receipt for erasure {erasure.id[:12]}, ordered{by} at {erasure.time}: {state}."
    verb = "Erased" if erasure.id else "To be erased"
    yield f"{verb}: the key of patient {erasure.patient}, who cannot be added again."
    for each in erasure.datasets:
        held = f" ({each.held:,} held)" * bool(each.held)
        yield f"  {each.files:,} files{held} in {each.name}, and every earlier version of it."
    if erasure.inbox:
        yield f"  {erasure.inbox:,} files in the inbox."
    if erasure.cancels:
        yield f"It cancels {listed(erasure.cancels)}."
    yield from _uses(erasure.uses)
    yield "Out of reach:"
    yield from (f"  {thing}." for thing in erasure.out_of_reach)
    if erasure.id:
        rows = [
            (a.member, ", ".join(a.parts), a.time or "NOT YET") for a in erasure.acknowledgements
        ]
        yield from table(["Member", "As", "Acknowledged"], rows, "")
    yield from erasure.problems
    if erasure.id and not erasure.complete:
        yield "The daemons carry on with it. Run this again for a new receipt."


def _uses(uses: Iterable["Use"]) -> list[str]:
    from coprime_ledger.terms import moment

    rows = [
        (
            f"{use.kind} {use.id.hex()[:12]}",
            listed(use.recipients),
            listed(use.purposes),
            use.outcome,
            f"{who.steward} on {moment(who.time)[:10]}" + f" ({who.ethics})" * bool(who.ethics)
            if (who := use.approver)
            else "record lost: it may have had them",
        )
        for use in uses
    ]
    headings = ["Used in", "For", "Purpose", "Outcome", "Approved by"]
    return table(headings, rows, "No study or grant has used them.")
