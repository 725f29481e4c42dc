"""The trail as a list that can be filtered."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, fields
from datetime import UTC, date, datetime, time
from typing import TextIO

from coprime._ids import matching, one_of
from coprime.audit.narration import Narrator
from coprime.audit.verify import Examined, examine
from coprime_ledger.errors import BadInput, BrokenTrail
from coprime_ledger.ledger import Ledger
from coprime_ledger.terms import moment
from coprime_node.disk import Location
from coprime_node.spreadsheet import as_text


@dataclass(frozen=True)
class Entry:
    number: int
    time: str
    event: str
    actor: str
    subject: str
    """The id of the member, dataset, seal, study, grant or erasure."""
    text: str


def log(
    source: Ledger | Location,
    *,
    fingerprint: str | None = None,
    member: str | None = None,
    dataset: str | None = None,
    study: str | None = None,
    since: datetime | date | str | None = None,
    until: datetime | date | str | None = None,
    names: Mapping[str, str] | None = None,
) -> list[Entry]:
    """The events that fit every filter. A date is a whole day. Times are UTC unless they say."""
    start = _instant(since, time.min) if since else 0
    end = _instant(until, time.max) if until else float("inf")
    found = examine(source, fingerprint)
    for check in found.verdict.checks:
        if check.name in ("trail", "identity") and check.outcome == "failed":
            raise BrokenTrail(check.detail, hint="See `coprime audit verify`.")
    state, narrator = found.state, Narrator(found.state, names or {})
    account = state.account(member.strip().lower()) if member else None
    wanted = _datasets(narrator, dataset) if dataset else set()
    subjects = set()
    if study:
        chosen = state.studies[one_of(state.studies, study, "study")]
        subjects = {chosen.id, *chosen.seals.values()}
        subjects |= {s.id for s in state.standings.values() if chosen.id in s.studies}
    return [
        entry
        for event, (entry, members, datasets) in zip(
            found.events, entries(found, narrator), strict=True
        )
        if start <= event.time <= end
        and (not account or account == event.actor or account in members)
        and (not dataset or not wanted.isdisjoint(datasets))
        and (not study or event.subject in subjects)
    ]


def entries(
    found: Examined, narrator: Narrator
) -> Iterator[tuple[Entry, Iterable[str], Iterable[bytes]]]:
    for event in found.events:
        text, members, datasets = narrator.tell(event)
        actor, subject = found.state.names([event.actor]), event.subject.hex()
        entry = Entry(
            event.number, moment(event.time), event.kind, actor, subject, f"{actor} {text}."
        )
        yield entry, members, datasets


def write_csv(found: Iterable[Entry], file: TextIO) -> None:
    rows = ([as_text(str(cell)) for cell in astuple(entry)] for entry in found)
    csv.writer(file).writerows([[field.name for field in fields(Entry)], *rows])


def _datasets(narrator: Narrator, typed: str) -> set[bytes]:
    ids = narrator.state.latest
    named = [i for i in ids if typed in (narrator.dataset(i), narrator.names.get(i.hex()))]
    if not (found := matching(ids, typed) or named):
        raise BadInput(
            f"There is no dataset {typed!r}.",
            hint="Names are not on the ledger. With no member's home, give 8 digits of its id.",
        )
    return set(found)


def _instant(given: datetime | date | str, of_day: time) -> float:
    if isinstance(given, str):
        text = given.strip().upper().replace("/", "-")
        try:
            given = (date if len(text) <= len("2027-01-31") else datetime).fromisoformat(text)
        except ValueError:
            raise BadInput(
                f"{given!r} is not a time.", hint="Write it as 2027-01-31 or 2027-01-31T14:00."
            ) from None
    if not isinstance(given, datetime):
        given = datetime.combine(given, of_day)
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp()
