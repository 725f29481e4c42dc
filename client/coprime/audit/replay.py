"""Going through the events in order: which rules they break, and how far a majority has signed."""

from collections import defaultdict
from contextlib import suppress

from eth_abi.exceptions import DecodingError

from coprime.audit.rules import broken_rule
from coprime.audit.sources import Checkpoint, Evidence
from coprime_ledger.errors import BadInput
from coprime_ledger.events import FOUNDING_EVENTS, Event
from coprime_ledger.state import State
from coprime_ledger.terms import Address
from coprime_node.crypto.envelopes import Signer, verify
from coprime_node.crypto.tags import Tag


class Replay:
    def __init__(self, evidence: Evidence) -> None:
        self.state, self.breaches = State(), list[str]()
        self.understood = 0
        self.valid: list[Checkpoint] = []
        founded = len(evidence.events) >= FOUNDING_EVENTS
        self.fingerprint = evidence.events[FOUNDING_EVENTS - 1].head if founded else b""
        due: dict[int, list[Checkpoint]] = defaultdict(list)
        for checkpoint in evidence.checkpoints or ():
            due[checkpoint.events].append(checkpoint)
        voters: dict[int, set[Address]] = {}
        for event in evidence.events:
            if not self._take(evidence, event):
                break
            self.understood = event.number
            if event.number in due:
                voters[event.number] = set(self.state.voters)
                self.valid += filter(self._is_signed, due[event.number])

        def has_majority(count: int) -> bool:
            # A signature on the hash after one event covers all the events before it.
            signers = {checkpoint.member for checkpoint in self.valid if checkpoint.events >= count}
            return 2 * len(signers & voters[count]) > len(voters[count])

        self.signed = max(filter(has_majority, voters), default=0)

    def _take(self, evidence: Evidence, event: Event) -> bool:
        """False if the event makes no sense, so that nothing after it could."""
        rule, understood = "", True
        try:
            rule = broken_rule(evidence.consortium, self.state, event)
            self.state.apply(event)
        except (LookupError, ValueError, DecodingError):
            rule = rule or "an event is well formed, and about something that exists"
            understood = False
        if rule:
            self.breaches.append(
                f"Event {event.number} ({event.kind}) breaks the rule that {rule}."
            )
        return understood

    def _is_signed(self, checkpoint: Checkpoint) -> bool:
        state = self.state
        signed = Tag.CHECKPOINT.context(self.fingerprint, state.count, state.head)
        if card := state.members.get(checkpoint.member):
            with suppress(BadInput):
                verify(Signer(card.name, [card.key]), checkpoint.signature, signed, "checkpoint")
                return True
        return False
