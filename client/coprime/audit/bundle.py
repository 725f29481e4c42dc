"""The trail as one JSON file, with the voters' signatures that let it be verified offline."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from coprime.audit.replay import Replay
from coprime.audit.sources import Checkpoint, Evidence, from_ledger
from coprime_ledger.errors import BadInput, BrokenTrail, Unavailable
from coprime_ledger.events import Event, address
from coprime_ledger.ledger import Ledger
from coprime_ledger.terms import Address, Consortium
from coprime_node.disk import Location, write_atomically
from coprime_node.records import Bytes32, Record

MAX_BUNDLE = 2 << 30
POLL_SECONDS = 0.25

Account = Annotated[Address, AfterValidator(address)]
Number = Annotated[int, Field(ge=0, lt=1 << 64)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="hex", val_json_bytes="hex")


class _Event(_Part):
    number: Number
    kind: str = Field(pattern="^[A-Za-z]{1,32}$")
    subject: Bytes32
    actor: Account
    time: Number
    data: bytes
    head: Bytes32


class _Checkpoint(_Part):
    member: Account
    events: Number
    signature: bytes


class Bundle(Record):
    chain_id: Number
    trail: Account
    writers: tuple[Account, Account, Account, Account]
    count: Number
    head: Bytes32
    checkpoints: list[_Checkpoint]
    events: list[_Event]


def export(ledger: Ledger, path: Location, *, timeout: float = 0) -> tuple[int, int]:
    """Write a bundle. Returns how many events a majority has signed, and how many there are.

    It waits up to `timeout` seconds for the daemons to sign the newest ones.
    """
    deadline, wanted = time.monotonic() + timeout, ledger.trail.tip(ledger.height())[0]
    while True:
        if (evidence := from_ledger(ledger)).broken:
            raise BrokenTrail(evidence.broken)
        cards = Replay(evidence).state.members.values()
        voters = [card.account for card in cards if card.role.votes]
        published = [Checkpoint(v, *ledger.members.checkpoint_of(v)) for v in voters]
        evidence.checkpoints = [c for c in published if 0 < c.events <= len(evidence.events)]
        if (replay := Replay(evidence)).signed >= wanted or time.monotonic() >= deadline:
            break
        time.sleep(POLL_SECONDS)
    if not replay.signed:
        raise Unavailable(
            "No majority of the voters has signed the trail.",
            hint="Their daemons do that, so check that most of them are running.",
        )
    checkpoints = [c for c in replay.valid if c.events >= replay.signed]
    events, consortium = evidence.events[: max(c.events for c in checkpoints)], ledger.consortium
    bundle = Bundle(
        chain_id=consortium.chain_id,
        trail=consortium.trail,
        writers=consortium.writers,
        count=len(events),
        head=events[-1].head,
        checkpoints=[_Checkpoint(**checkpoint._asdict()) for checkpoint in checkpoints],
        events=[_Event.model_validate(event, from_attributes=True) for event in events],
    )
    write_atomically(Path(path), bundle.to_bytes(), 0o644)
    return replay.signed, len(evidence.events)


def gather(source: Ledger | Location) -> Evidence:
    if isinstance(source, Ledger):
        return from_ledger(source)
    if (path := Path(source)).stat().st_size > MAX_BUNDLE:
        raise BadInput(f"{path} is over the limit of {MAX_BUNDLE >> 30} GiB for a bundle.")
    bundle = Bundle.from_bytes(path.read_bytes(), f"The bundle {path}")
    evidence = Evidence(Consortium(bundle.chain_id, bundle.trail, bundle.writers, 0, b""))
    evidence.checkpoints = [Checkpoint(**vars(checkpoint)) for checkpoint in bundle.checkpoints]
    evidence.follow((Event(**vars(e), block=0) for e in bundle.events), bundle.count, bundle.head)
    return evidence
