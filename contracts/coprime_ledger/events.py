"""The trail's events: their layouts, and the running hash that links them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from eth_abi.abi import decode, encode
from eth_hash.auto import keccak
from eth_utils.address import to_checksum_address

from coprime_ledger.errors import BrokenTrail
from coprime_ledger.terms import ALLOWANCE_ABI, PRICE_ABI, TERMS_ABI, Address

FOUNDING_EVENTS = 2
"""The founder's motion, and its carrying."""

LAYOUTS = {
    "MotionProposed": ["uint256", "uint8", "uint8", "bytes32", "address", "bytes32"],
    "VoteCast": ["uint256"],
    "MotionCarried": ["uint256"],
    "ContactAnnounced": ["bytes"],
    "VersionRegistered": ["uint32", "bytes32", "bytes32", "uint8", "address[]", "bytes32[]"],
    "ReceiptGiven": ["uint32"],
    "LossReported": ["uint32", "address"],
    "HolderReplaced": ["uint32", "address", "address"],
    "ErasureNoticed": ["bytes32[]", "uint32[]"],
    "ErasureAcknowledged": [],
    "DatasetWithdrawn": [],
    "SealRegistered": ["bytes32", "uint32", "bytes32", "address[3]"],
    "CustodyOffered": ["bytes32", "bytes"],
    "KeysDelivered": ["bytes32[3]"],
    "CustodyAccepted": [],
    "CustodyLost": [],
    "StandingGiven": [ALLOWANCE_ABI],
    "StandingRevoked": [],
    "StudyProposed": [TERMS_ABI],
    "StudyApproved": ["uint8", "bytes32", "bytes32"],
    "StandingUsed": ["bytes32"],
    "StudyRefused": ["uint8"],
    "StudyKeyOffered": ["uint8", "bytes32", "bytes"],
    "ReplyRecorded": ["uint8", "bytes32"],
    "StudyCompleted": ["bytes32", "bytes32"],
    "StudyAborted": ["address[]"],
    "PriceSet": [PRICE_ABI],
    "AccessRequested": ["bytes32", "uint8", "bytes32", PRICE_ABI],
    "AccessGranted": ["uint32", "uint64", "bytes32", PRICE_ABI],
    "AccessRefused": [],
    "AccessRevoked": [],
    "ReleaseAsked": ["uint8", "bytes32", "bytes"],
    "KeysReleased": ["uint8", "uint32", "bytes32"],
    "ReleaseConfirmed": ["uint8"],
}


@dataclass(frozen=True)
class Event:
    number: int
    kind: str
    subject: bytes
    """The member, dataset, seal, study, grant or erasure that the event is about."""
    actor: Address
    time: int
    data: bytes
    head: bytes
    """The running hash up to and including this event."""
    block: int

    def fields(self) -> tuple[Any, ...]:
        """Decode `data` by this kind's layout."""
        return _decoded(self.kind, self.data)

    def folded_into(self, head: bytes) -> bytes:
        words = self.number.to_bytes(32), pack_text(self.kind), self.subject
        actor = bytes.fromhex(self.actor[2:]).rjust(32, b"\0")
        return keccak(b"".join([head, *words, actor, self.time.to_bytes(32), keccak(self.data)]))


def first_head(chain_id: int, trail: Address, writers: Sequence[Address]) -> bytes:
    return keccak(encode(["uint256", "address", "address[]"], [chain_id, trail, writers]))


def linked(events: Iterable[Event], count: int, head: bytes) -> Iterator[Event]:
    """Pass on events for as long as they continue a trail of `count` events that ends in `head`."""
    for number, event in enumerate(events, count + 1):
        if event.number != number:
            raise BrokenTrail(f"Event {number} is missing: event {event.number} is in its place.")
        head = event.folded_into(head)
        if event.head != head:
            raise BrokenTrail(f"Event {number} does not match the trail's running hash.")
        yield event


def pack_text(text: str) -> bytes:
    return text.encode().ljust(32, b"\0")


def unpack_text(word: bytes) -> str:
    return word.rstrip(b"\0").decode(errors="replace")


@cache
def address(account: str | bytes) -> Address:
    """Spell an address in the one way that is used for comparing. Accepts an ABI word too."""
    return to_checksum_address(account[-20:] if isinstance(account, bytes) else account)


@lru_cache(256)
def _decoded(kind: str, data: bytes) -> tuple[Any, ...]:
    """Decoding is most of the cost of a replay, and each event is asked for several times."""
    return tuple(map(_with_checksums, decode(LAYOUTS[kind], data))) if data or LAYOUTS[kind] else ()


def _with_checksums(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_checksums, value))
    return address(value) if isinstance(value, str) else value
