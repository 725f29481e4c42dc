"""Verifying the audit trail."""

from dataclasses import dataclass
from typing import Literal

from eth_abi.exceptions import DecodingError

from coprime.audit.rules import broken_rule
from coprime_ledger.errors import BrokenTrail
from coprime_ledger.events import FOUNDING_EVENTS, Event, first_head, linked
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["passed", "failed", "not checked"]
    detail: str


@dataclass(frozen=True)
class Verdict:
    events: int
    """The trail is complete up to this event."""
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        """No check failed. Some may be "not checked"."""
        return all(check.outcome != "failed" for check in self.checks)

    def __str__(self) -> str:
        return "\n".join(f"{check.name}: {check.outcome}. {check.detail}" for check in self.checks)


def verify(ledger: Ledger, fingerprint: str | None = None) -> Verdict:
    """Check a consortium's ledger. Get its fingerprint from a source other than that ledger."""
    consortium = ledger.consortium

    # 1. The contracts are the ones whose source ships with Coprime.
    altered = ", ".join(ledger.altered_contracts())
    code = _check(
        "contracts", altered and f"Other code runs as {altered}.", "The code is Coprime's."
    )

    # 2. The logs fold into the hash that the contract holds, so none is missing or changed.
    height = ledger.height()
    count, tip = ledger.trail.tip(height)
    start = first_head(consortium.chain_id, consortium.trail, consortium.writers)
    events: list[Event] = []
    try:
        events.extend(linked(ledger.events(consortium.first_block, height), 0, start))
        if len(events) < count:
            raise BrokenTrail(f"The logs end at event {len(events)} of {count}.")
        if (events[-1].head if events else start) != tip:
            events.clear()
            raise BrokenTrail("The logs tell another history than the contract's hash.")
        broken = ""
    except BrokenTrail as error:
        broken = str(error)
    trail = _check("trail", broken, f"Complete up to event {count}.")

    # 3. This is the consortium that the auditor was told about.
    if fingerprint is None:
        identity = Check("identity", "not checked", "No fingerprint was given.")
    else:
        founding = [event.head.hex() for event in events if event.number == FOUNDING_EVENTS]
        same = founding == ["".join(fingerprint.lower().split()).removeprefix("0x")]
        differs = "" if same else "The ledger has another fingerprint."
        identity = _check("identity", differs, "The fingerprint matches.")

    # 4. Every event kept the rules.
    if (breach := _first_breach(ledger, events)) or not broken:
        rules = _check("rules", breach, "Every step had its votes or approvals.")
    else:
        rules = Check(
            "rules", "not checked", f"The trail cannot be trusted after event {len(events)}."
        )
    return Verdict(len(events), (code, trail, identity, rules))


def _first_breach(ledger: Ledger, events: list[Event]) -> str:
    state = State()
    for event in events:
        try:
            if not (rule := broken_rule(ledger, state, event)):
                state.apply(event)
        except (LookupError, ValueError, DecodingError):
            rule = "an event is well formed, and about something that exists"
        if rule:
            return f"Event {event.number} ({event.kind}) breaks the rule that {rule}."
    return ""


def _check(name: str, failure: str, success: str) -> Check:
    return Check(name, "failed", failure) if failure else Check(name, "passed", success)
