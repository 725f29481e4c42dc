"""Where an auditor's events come from, and how far they can be followed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from coprime_ledger.errors import BadInput, BrokenTrail
from coprime_ledger.events import Event, first_head, linked
from coprime_ledger.ledger import Ledger, discover, endpoint
from coprime_ledger.terms import Address, Consortium


class Checkpoint(NamedTuple):
    member: Address
    events: int
    signature: bytes


@dataclass
class Evidence:
    consortium: Consortium
    events: list[Event] = field(default_factory=list)
    """As far as they are linked by the running hash."""
    broken: str = ""
    """Why they go no further."""
    checkpoints: list[Checkpoint] | None = None
    """A bundle's. A ledger needs none, since its contract holds the hash."""

    def follow(self, events: Iterable[Event], count: int, tip: bytes) -> None:
        """Take the events of a trail that should have this length and this hash."""
        consortium = self.consortium
        start = first_head(consortium.chain_id, consortium.trail, consortium.writers)
        try:
            self.events.extend(linked(events, 0, start))
            if len(self.events) < count:
                raise BrokenTrail(f"The events end at event {len(self.events)} of {count}.")
            if (len(self.events), self.events[-1].head if self.events else start) != (count, tip):
                self.events.clear()
                raise BrokenTrail(
                    f"The events tell another history than the hash at event {count}."
                )
        except BrokenTrail as error:
            self.broken = str(error)


def from_ledger(ledger: Ledger) -> Evidence:
    evidence, height = Evidence(ledger.consortium), ledger.height()
    evidence.follow(ledger.events(ledger.consortium.first_block, height), *ledger.trail.tip(height))
    return evidence


def connect(rpc: str, fingerprint: str | None = None) -> Ledger:
    """Find a consortium on a chain. The fingerprint chooses among several."""
    if not rpc.lower().startswith(("http://", "https://")):
        raise BadInput("An endpoint must begin with http:// or https://.")
    found = discover(web3 := endpoint(rpc))
    named = [c for c in found if fingerprint and c.fingerprint.hex() == digits(fingerprint)]
    match named or found:
        case [consortium]:
            return Ledger(web3, consortium)
        case []:
            raise BadInput("That chain has no consortium.", hint="Check the endpoint.")
    raise BadInput(f"That chain has {len(found)} consortia.", hint="Choose one by its fingerprint.")


def digits(typed: str) -> str:
    return "".join(typed.lower().split()).removeprefix("0x")
