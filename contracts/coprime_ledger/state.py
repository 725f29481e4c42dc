"""What the ledger says now, built by replaying its events. Nodes and auditors share this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from coprime_ledger.errors import BadInput
from coprime_ledger.events import Event, address, unpack_text
from coprime_ledger.terms import (
    MOTION_SECONDS,
    Action,
    Address,
    Allowance,
    Card,
    Role,
    Terms,
    Version,
    short,
)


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
    seals: dict[int, bytes] = field(default_factory=dict)
    """The seal that an owner approved, by its dataset's position in the terms."""
    approvals: dict[Address, bytes] = field(default_factory=dict)
    """Each owner's commitment to who approved, and under which ethics reference."""
    offers: dict[int, Offer] = field(default_factory=dict)
    replies: dict[int, bytes] = field(default_factory=dict)
    status: Literal["open", "completed", "refused", "aborted", "cancelled"] = "open"
    named: tuple[Address, ...] = ()
    """Who refused it, or who was missing when it was aborted."""
    cause: str = ""
    """What cancelled it."""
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
    keys: dict[Address, list[bytes]] = field(default_factory=dict)
    """Every signing key that each member has had."""
    contacts: dict[Address, bytes] = field(default_factory=dict)
    motions: dict[int, Motion] = field(default_factory=dict)
    datasets: dict[tuple[bytes, int], Dataset] = field(default_factory=dict)
    latest: dict[bytes, int] = field(default_factory=dict)
    withdrawn: set[bytes] = field(default_factory=set)
    seals: dict[bytes, Seal] = field(default_factory=dict)
    standings: dict[bytes, Standing] = field(default_factory=dict)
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

    def covered(self, standing: Standing, study: Study) -> dict[int, bytes]:
        """The seals that a standing approval would give a study: all of its owner's, or none."""
        allowance, terms = standing.allowance, study.terms
        if (
            standing.ended
            or study.recipient not in allowance.recipients
            or not allowance.purposes >> terms.purpose & 1
            or not 0 < terms.rho <= standing.left
        ):
            return {}
        seals = [self.seals[seal] for seal in allowance.seals]
        offered = {(s.dataset, s.number): s.id for s in seals if s.custodians == terms.custodians}
        wanted = {
            position: offered.get((terms.datasets[position], terms.versions[position]), b"")
            for position, owner in enumerate(study.owners)
            if owner == standing.owner
        }
        return wanted if all(wanted.values()) and not wanted.keys() & study.seals.keys() else {}

    def apply(self, event: Event) -> None:
        subject, actor = event.subject, event.actor
        match event.kind, event.fields():
            case "MotionProposed", (number, action, role, name, sender, key):
                card = Card(address(subject), Role(role), unpack_text(name), sender, key)
                self.motions[number] = Motion(Action(action), card, event.time + MOTION_SECONDS)
            case "VoteCast", (number,):
                self.motions[number].votes.add(actor)
            case "MotionCarried", (number,):
                self._carry(self.motions[number])
            case "ContactAnnounced", (contact,):
                self.contacts[actor] = contact
            case "VersionRegistered", (number, *version):
                self.datasets[subject, number] = Dataset(subject, number, actor, Version(*version))
                self.latest[subject] = number
            case "ReceiptGiven", (number,):
                self.datasets[subject, number].receipts.add(actor)
            case "DatasetWithdrawn", ():
                self._withdraw(subject)
            case "SealRegistered", (dataset, number, rows, custodians):
                self.seals[subject] = Seal(subject, actor, dataset, number, rows, custodians)
            case "CustodyOffered", (key, signature):
                self.seals[subject].offers[actor] = Offer(key, signature)
            case "KeysDelivered", (envelopes,):
                self.seals[subject].envelopes = envelopes
            case "CustodyAccepted", ():
                self.seals[subject].accepted.add(actor)
            case "StandingGiven", (fields,):
                allowance = Allowance(*fields)
                self.standings[subject] = Standing(subject, actor, allowance, allowance.reserve)
            case "StandingRevoked", ():
                cause = f"{self.names([actor])}'s revoking of its standing approval"
                self._end_standings(cause, lambda standing: standing.id == subject)
            case "StandingUsed", (standing,):
                self._use(self.standings[standing], self.studies[subject])
            case "StudyProposed", (fields,):
                terms = Terms(*fields)
                versions = zip(terms.datasets, terms.versions, strict=True)
                owners = tuple(self.datasets[version].owner for version in versions)
                self.studies[subject] = Study(subject, actor, terms, owners)
            case "StudyApproved", (position, seal, commitment):
                self.studies[subject].seals[position] = seal
                self.studies[subject].approvals[actor] = commitment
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
        for other in self.motions.values():
            other.closed |= other.card.account == account
        self.members[account] = motion.card
        self.keys.setdefault(account, []).append(motion.card.key)
        self.suspended.discard(account)
        if motion.action is Action.SUSPEND:
            self.suspended.add(account)
            cause = f"the suspension of {motion.card.name}"
            self._cancel(cause, lambda study: account in (*study.seats, *study.owners))
            self._end_standings(cause, lambda standing: standing.owner == account)

    def _withdraw(self, dataset: bytes) -> None:
        self.withdrawn.add(dataset)
        cause = f"the withdrawal of dataset {short(dataset)}"
        self._cancel(cause, lambda study: dataset in study.terms.datasets)
        seals = {seal.id for seal in self.seals.values() if seal.dataset == dataset}
        self._end_standings(cause, lambda standing: bool(seals & set(standing.allowance.seals)))

    def _use(self, standing: Standing, study: Study) -> None:
        study.seals |= self.covered(standing, study)
        study.approvals[standing.owner] = standing.allowance.commitment
        standing.left -= study.terms.rho
        standing.studies.append(study.id)

    def _end_standings(self, cause: str, affected: Callable[[Standing], bool]) -> None:
        resting: set[bytes] = set()
        for standing in filter(affected, self.standings.values()):
            standing.ended = standing.ended or cause
            resting.update(standing.studies)
        self._cancel(cause, lambda study: study.id in resting)

    def _cancel(self, cause: str, affected: Callable[[Study], bool]) -> None:
        for study in self.studies.values():
            if study.status == "open" and affected(study):
                study.status, study.cause = "cancelled", cause
