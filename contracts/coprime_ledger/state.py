"""What the ledger says now, built by replaying its events. Nodes and auditors share this."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from coprime_ledger.errors import BadInput
from coprime_ledger.events import Event, address, unpack_text
from coprime_ledger.terms import Action, Address, Card, Role, Terms, Version, short


@dataclass
class Motion:
    action: Action
    card: Card
    votes: set[Address] = field(default_factory=set)
    carried: bool = False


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
    receipts: set[Address] = field(default_factory=set)

    @property
    def awaited(self) -> list[Address]:
        return [holder for holder in self.version.holders if holder not in self.receipts]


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

    @property
    def awaited(self) -> list[Address]:
        """Whoever must take the next step of custody."""
        if silent := [member for member in self.custodians if member not in self.offers]:
            return silent
        if not self.envelopes:
            return [self.owner]
        return [member for member in self.custodians if member not in self.accepted]


@dataclass
class Study:
    id: bytes
    recipient: Address
    terms: Terms
    owners: tuple[Address, ...]
    """The owner of each of the terms' datasets."""
    seals: dict[int, bytes] = field(default_factory=dict)
    """The seal that an owner approved, by its dataset's position in the terms."""
    offers: dict[int, Offer] = field(default_factory=dict)
    replies: dict[int, bytes] = field(default_factory=dict)
    status: Literal["open", "completed", "refused", "aborted", "cancelled"] = "open"
    named: tuple[Address, ...] = ()
    """Who refused it, who was missing when it was aborted, or whose suspension cancelled it."""
    commitment: bytes = b""

    @property
    def seats(self) -> tuple[Address, ...]:
        return *self.terms.custodians, self.recipient

    @property
    def unapproved(self) -> list[Address]:
        return [owner for position, owner in enumerate(self.owners) if position not in self.seals]


@dataclass
class State:
    count: int = 0
    members: dict[Address, Card] = field(default_factory=dict)
    suspended: set[Address] = field(default_factory=set)
    motions: dict[int, Motion] = field(default_factory=dict)
    datasets: dict[tuple[bytes, int], Dataset] = field(default_factory=dict)
    latest: dict[bytes, int] = field(default_factory=dict)
    seals: dict[bytes, Seal] = field(default_factory=dict)
    studies: dict[bytes, Study] = field(default_factory=dict)

    def is_active(self, account: Address) -> bool:
        return account in self.members and account not in self.suspended

    @property
    def voters(self) -> list[Address]:
        """The active hospitals and trustees, in the order in which they joined."""
        return [a for a, card in self.members.items() if card.role.votes and self.is_active(a)]

    def names(self, accounts: Iterable[Address]) -> str:
        known = (self.members[a].name if a in self.members else a for a in dict.fromkeys(accounts))
        return ", ".join(known)

    def account(self, name: str) -> Address:
        for card in self.members.values():
            if card.name == name:
                return card.account
        raise BadInput(
            f"No member is called {name!r}.", hint=f"The members are {self.names(self.members)}."
        )

    def dataset(self, dataset: bytes, number: int | None = None) -> Dataset:
        """Return one version of a dataset: the latest, unless a number is given."""
        key = dataset, self.latest.get(dataset, 0) if number is None else number
        if key not in self.datasets:
            version = "" if number is None else f"version {number} of "
            raise BadInput(f"The ledger has no {version}dataset {short(dataset)}.")
        return self.datasets[key]

    def study(self, study: bytes) -> Study:
        if study not in self.studies:
            raise BadInput(f"The ledger has no study {short(study)}.")
        return self.studies[study]

    def apply(self, event: Event) -> None:
        subject, actor = event.subject, event.actor
        match event.kind, event.fields():
            case "MotionProposed", (number, action, role, name, key):
                card = Card(address(subject), Role(role), unpack_text(name), key)
                self.motions[number] = Motion(Action(action), card)
            case "VoteCast", (number,):
                self.motions[number].votes.add(actor)
            case "MotionCarried", (number,):
                self._carry(self.motions[number])
            case "VersionRegistered", (number, *version):
                self.datasets[subject, number] = Dataset(subject, number, actor, Version(*version))
                self.latest[subject] = number
            case "ReceiptGiven", (number,):
                self.datasets[subject, number].receipts.add(actor)
            case "SealRegistered", (dataset, number, rows, custodians):
                self.seals[subject] = Seal(subject, actor, dataset, number, rows, custodians)
            case "CustodyOffered", (key, signature):
                self.seals[subject].offers[actor] = Offer(key, signature)
            case "KeysDelivered", (envelopes,):
                self.seals[subject].envelopes = envelopes
            case "CustodyAccepted", ():
                self.seals[subject].accepted.add(actor)
            case "StudyProposed", (fields,):
                terms = Terms(*fields)
                versions = zip(terms.datasets, terms.versions, strict=True)
                owners = tuple(self.datasets[version].owner for version in versions)
                self.studies[subject] = Study(subject, actor, terms, owners)
            case "StudyApproved", (position, seal):
                self.studies[subject].seals[position] = seal
            case "StudyRefused", _:
                self.studies[subject].status, self.studies[subject].named = "refused", (actor,)
            case "StudyKeyOffered", (seat, key, signature):
                self.studies[subject].offers[seat] = Offer(key, signature)
            case "ReplyRecorded", (seat, digest):
                self.studies[subject].replies[seat] = digest
            case "StudyCompleted", (commitment,):
                self.studies[subject].status = "completed"
                self.studies[subject].commitment = commitment
            case "StudyAborted", (missing,):
                self.studies[subject].status, self.studies[subject].named = "aborted", missing
        self.count = event.number

    def _carry(self, motion: Motion) -> None:
        motion.carried, account = True, motion.card.account
        self.members[account] = motion.card
        self.suspended.discard(account)
        if motion.action is Action.SUSPEND:
            self.suspended.add(account)
            for study in self.studies.values():
                if study.status == "open" and account in (*study.seats, *study.owners):
                    study.status, study.named = "cancelled", (account,)
