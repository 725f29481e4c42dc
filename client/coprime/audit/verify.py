"""Verifying the audit trail."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from coprime.audit.bundle import gather
from coprime.audit.replay import Replay
from coprime.audit.sources import Evidence, digits
from coprime.audit.statement import Statement
from coprime_ledger.events import FOUNDING_EVENTS, Event
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State
from coprime_ledger.terms import moment, short
from coprime_node.disk import Location

SHOWN = 5


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["passed", "failed", "not checked"]
    detail: str


@dataclass(frozen=True)
class Verdict:
    events: int
    """The trail is complete up to this event."""
    head: str
    """The trail's hash there. Given as the next audit's fingerprint, it rules out a rewrite."""
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        """No check failed. Some may be "not checked"."""
        return all(check.outcome != "failed" for check in self.checks)

    def __str__(self) -> str:
        return "\n".join(f"{check.name}: {check.outcome}. {check.detail}" for check in self.checks)


@dataclass(frozen=True)
class Examined:
    verdict: Verdict
    events: list[Event]
    state: State
    fingerprint: str


def verify(
    source: Ledger | Location,
    fingerprint: str | None = None,
    *,
    patient_report: Statement | Location | None = None,
) -> Verdict:
    """Check a ledger or a bundle. Get the consortium's fingerprint from somewhere else."""
    found = examine(source, fingerprint)
    if patient_report is None:
        return found.verdict
    if not isinstance(patient_report, Statement):
        patient_report = Statement.load(Path(patient_report))
    if patient_report.events > len(found.events):
        detail = f"It was made at event {patient_report.events}, past the end of these events."
        check = Check("patient report", "not checked", detail)
    else:
        fault = patient_report.fault(found.fingerprint, found.events, found.state)
        check = _check("patient report", fault, patient_report.extent)
    return replace(found.verdict, checks=(*found.verdict.checks, check))


def examine(source: Ledger | Location, fingerprint: str | None) -> Examined:
    # 1. The contracts are the ones whose source ships with Coprime.
    if isinstance(source, Ledger):
        altered = ", ".join(source.altered_contracts())
        code = _check(
            "contracts", altered and f"Other code runs as {altered}.", "The code is Coprime's."
        )
    else:
        code = Check("contracts", "not checked", "A bundle has no code. Its rules are checked.")

    # 2. The events fold into a hash that the contract holds, or that a majority has signed.
    replay = Replay(evidence := gather(source))
    broken, whole = evidence.broken, f"Complete up to event {len(evidence.events)}."
    if evidence.checkpoints is not None and not broken:
        broken = _unsigned(evidence, replay)
        signers = replay.state.names(checkpoint.member for checkpoint in replay.valid)
        whole = f"Complete up to event {replay.signed}, as signed by {signers}."
        if not broken and replay.signed < len(evidence.events):
            whole += " The events after it have too few signatures, and are not checked."
            replay = Replay(evidence := replace(evidence, events=evidence.events[: replay.signed]))
    events, state = evidence.events, replay.state
    trail = _check("trail", broken, whole)

    # 3. This is the consortium that the auditor was told about.
    if fingerprint is None:
        identity = Check("identity", "not checked", "No fingerprint was given.")
    else:
        wanted, later = digits(fingerprint), events[FOUNDING_EVENTS - 1 :]
        at = next((event.number for event in later if event.head.hex() == wanted), 0)
        differs = "" if at else "The trail does not have that fingerprint."
        identity = _check("identity", differs, f"The fingerprint matches, at event {at}.")

    # 4. Every event kept the rules, and every erasure has been carried out.
    kept = "Every motion had its votes, every study its approvals, and every release its grant."
    rules = _check("rules", _some(replay.breaches), kept)
    done = f"All {len(state.erasures)} are acknowledged." if state.erasures else "There are none."
    erasures = _check("erasures", _some(_unacknowledged(state)), done)
    doubt = f"The trail cannot be trusted after event {replay.understood}."
    if broken and not replay.breaches:
        rules = Check("rules", "not checked", doubt)
    if broken or replay.understood < len(events):
        erasures = Check("erasures", "not checked", doubt)

    shares = Check("shares", "not checked", "Only a member reaches them, with `dataset check`.")
    checks = code, trail, identity, rules, erasures, shares
    verdict = Verdict(len(events), events[-1].head.hex() if events else "", checks)
    return Examined(verdict, events[: replay.understood], state, replay.fingerprint.hex())


def _unsigned(evidence: Evidence, replay: Replay) -> str:
    count = len(evidence.events)
    for checkpoint in evidence.checkpoints or ():
        name = replay.state.names([checkpoint.member])
        if checkpoint.events > count:
            return f"The events end at event {count}, but {name} signed {checkpoint.events}."
        if checkpoint not in replay.valid:
            return f"The events up to {checkpoint.events} are not those that {name} signed."
    if not replay.signed:
        return "No majority of the voters has signed any of the events."
    if (last := max(checkpoint.events for checkpoint in replay.valid)) < count:
        return f"Nobody has signed the events from {last + 1} on."
    return ""


def _unacknowledged(state: State) -> list[str]:
    return [
        f"Erasure {short(erasure.id)} of {moment(erasure.time)[:10]} lacks an acknowledgement "
        f"from {state.names(erasure.awaited)}."
        for erasure in state.erasures.values()
        if erasure.awaited
    ]


def _some(faults: list[str]) -> str:
    more = [f"There are {len(faults) - SHOWN} more."] * (len(faults) > SHOWN)
    return " ".join([*faults[:SHOWN], *more])


def _check(name: str, failure: str, success: str) -> Check:
    return Check(name, "failed", failure) if failure else Check(name, "passed", success)
