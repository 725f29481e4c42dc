"""The things that the ledger's events are about."""

from dataclasses import dataclass, field
from typing import Literal

from coprime_ledger.terms import Action, Address, Allowance, Card, Price, Terms, Version

Status = Literal["open", "completed", "refused", "aborted", "cancelled"]


@dataclass
class Motion:
    action: Action
    card: Card
    expiry: int
    votes: set[Address] = field(default_factory=set)
    carried: bool = False
    closed: bool = False
    """It has been carried, or another motion on the same member has."""

    def is_open(self, now: float) -> bool:
        return not self.closed and now < self.expiry


@dataclass(frozen=True)
class Offer:
    """A one-time public key, and its member's signature on it."""

    key: bytes
    signature: bytes


@dataclass
class Dataset:
    """One version of a dataset."""

    id: bytes
    number: int
    owner: Address
    version: Version
    owed: dict[Address, int] = field(default_factory=dict)
    """The holders who owe a receipt, and since when."""
    was_stored: bool = False
    """Whether every holder's receipt has been in at some time."""
    former: set[Address] = field(default_factory=set)
    """The holders who have been replaced."""

    @property
    def awaited(self) -> list[Address]:
        return list(self.owed)

    @property
    def key(self) -> bytes:
        return self.id + self.number.to_bytes(4)


@dataclass
class Seal:
    id: bytes
    owner: Address
    dataset: bytes
    number: int
    rows: bytes
    custodians: tuple[Address, ...]
    offers: dict[Address, Offer] = field(default_factory=dict)
    envelopes: tuple[bytes, ...] = ()
    accepted: set[Address] = field(default_factory=set)
    ended: str = ""
    """What made it useless. Whoever has its keys or rows then deletes them."""

    @property
    def awaited(self) -> list[Address]:
        """Whoever must take the next step of custody."""
        if silent := [member for member in self.custodians if member not in self.offers]:
            return silent
        if not self.envelopes:
            return [self.owner]
        return [member for member in self.custodians if member not in self.accepted]


@dataclass
class Standing:
    id: bytes
    owner: Address
    allowance: Allowance
    left: int
    ended: str = ""
    """What revoked or cancelled it. Expiry is a matter of the clock."""
    studies: list[bytes] = field(default_factory=list)


@dataclass
class Study:
    id: bytes
    recipient: Address
    terms: Terms
    owners: tuple[Address, ...]
    """The owner of each of the terms' datasets."""
    approved: set[int] = field(default_factory=set)
    """The positions in the terms of the datasets whose use is approved."""
    seals: dict[int, bytes] = field(default_factory=dict)
    """In a blind study, the seal that was approved at each."""
    approvals: dict[Address, bytes] = field(default_factory=dict)
    """Each owner's commitment to who approved, and under which ethics reference."""
    offers: dict[int, Offer] = field(default_factory=dict)
    replies: dict[int, bytes] = field(default_factory=dict)
    status: Status = "open"
    named: tuple[Address, ...] = ()
    """Who refused it, or who was missing when it was aborted."""
    cause: str = ""
    """What cancelled it."""
    commitment: bytes = b""
    result: bytes = b""

    @property
    def seats(self) -> tuple[Address, ...]:
        return *self.terms.roster, self.recipient

    @property
    def recipient_seat(self) -> int:
        return len(self.terms.roster)

    @property
    def unapproved(self) -> list[Address]:
        return [owner for at, owner in enumerate(self.owners) if at not in self.approved]


@dataclass
class Release:
    """One delivery of a grant's keys."""

    number: int
    offer: Offer
    version: int = 0
    envelope: bytes = b""
    time: int = 0
    """These three are set when the owner releases the keys."""
    confirmed: bool = False


@dataclass
class Grant:
    """A request for a dataset's files, and what became of it."""

    id: bytes
    grantee: Address
    owner: Address
    dataset: bytes
    purpose: int
    document: bytes
    price: Price
    stage: Literal["requested", "granted", "refused", "revoked", "cancelled"] = "requested"
    cause: str = ""
    """What cancelled it."""
    version: int = 0
    expiry: int = 0
    commitment: bytes = b""
    releases: list[Release] = field(default_factory=list)

    def status(self, now: float) -> str:
        return "expired" if self.stage == "granted" and now > self.expiry else self.stage

    @property
    def released(self) -> list[Release]:
        return [release for release in self.releases if release.envelope]


@dataclass
class Erasure:
    id: bytes
    owner: Address
    time: int
    retired: dict[bytes, int]
    """For each dataset, the last version that may have had the patient."""
    parts: dict[Address, set[str]]
    """Who has something to delete, and whether as owner, holder, custodian or grantee."""
    acknowledged: dict[Address, int] = field(default_factory=dict)

    @property
    def awaited(self) -> list[Address]:
        return [member for member in self.parts if member not in self.acknowledged]
