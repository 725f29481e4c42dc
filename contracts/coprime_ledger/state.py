"""What the ledger says now, built by replaying its events. Nodes and auditors share this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from coprime_ledger.errors import BadInput
from coprime_ledger.events import Event, address, unpack_text
from coprime_ledger.subjects import (
    Dataset,
    Erasure,
    Grant,
    Motion,
    Offer,
    Release,
    Seal,
    Standing,
    Status,
    Study,
)
from coprime_ledger.terms import (
    MOTION_SECONDS,
    Action,
    Address,
    Allowance,
    Card,
    Price,
    Role,
    Terms,
    Version,
    short,
)


@dataclass
class State:
    count: int = 0
    head: bytes = b""
    time: int = 0
    """These three are the last event's."""
    members: dict[Address, Card] = field(default_factory=dict)
    suspended: dict[Address, int] = field(default_factory=dict)
    """Since when."""
    keys: dict[Address, list[bytes]] = field(default_factory=dict)
    """Every signing key that each member has had."""
    contacts: dict[Address, bytes] = field(default_factory=dict)
    motions: dict[int, Motion] = field(default_factory=dict)
    datasets: dict[tuple[bytes, int], Dataset] = field(default_factory=dict)
    latest: dict[bytes, int] = field(default_factory=dict)
    withdrawn: set[bytes] = field(default_factory=set)
    retired: dict[bytes, int] = field(default_factory=dict)
    """The last version of each dataset that an erasure has retired."""
    prices: dict[bytes, Price] = field(default_factory=dict)
    seals: dict[bytes, Seal] = field(default_factory=dict)
    standings: dict[bytes, Standing] = field(default_factory=dict)
    studies: dict[bytes, Study] = field(default_factory=dict)
    open_studies: dict[bytes, Study] = field(default_factory=dict)
    grants: dict[bytes, Grant] = field(default_factory=dict)
    erasures: dict[bytes, Erasure] = field(default_factory=dict)
    seals_of: dict[bytes, list[Seal]] = field(default_factory=dict)
    grants_of: dict[bytes, list[Grant]] = field(default_factory=dict)
    """These two are by dataset."""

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

    def is_retired(self, dataset: bytes, number: int) -> bool:
        return number <= self.retired.get(dataset, 0)

    def margin(self, dataset: Dataset) -> int:
        """How many more holders it could lose, going by the active ones' receipts."""
        vouching = [h for h in dataset.version.holders if h not in dataset.owed]
        return sum(map(self.is_active, vouching)) - dataset.version.threshold

    def study(self, study: bytes) -> Study:
        if study not in self.studies:
            raise BadInput(f"The ledger has no study {short(study)}.")
        return self.studies[study]

    def covered(self, standing: Standing, study: Study) -> dict[int, bytes]:
        """The seals that a standing approval would give a study: all of its owner's, or none."""
        allowance, terms = standing.allowance, study.terms
        if (
            standing.ended
            or terms.federated
            or study.recipient not in allowance.recipients
            or not allowance.purposes >> terms.purpose & 1
            or not 0 < terms.rho <= standing.left
        ):
            return {}
        seals = [self.seals[seal] for seal in allowance.seals]
        offered = {(s.dataset, s.number): s.id for s in seals if s.custodians == terms.roster}
        wanted = {
            position: offered.get((terms.datasets[position], terms.versions[position]), b"")
            for position, owner in enumerate(study.owners)
            if owner == standing.owner
        }
        return wanted if all(wanted.values()) and not wanted.keys() & study.seals.keys() else {}

    def apply(self, event: Event) -> None:
        self.count, self.head, self.time = event.number, event.head, event.time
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
            case "VersionRegistered", (number, *fields):
                owed = dict.fromkeys((version := Version(*fields)).holders, event.time)
                self.datasets[subject, number] = Dataset(subject, number, actor, version, owed)
                self.latest[subject] = number
            case "ReceiptGiven", (number,):
                del (held := self.datasets[subject, number]).owed[actor]
                held.was_stored |= not held.owed
            case "LossReported", (number, holder):
                self.datasets[subject, number].owed[holder] = event.time
            case "HolderReplaced", (number, holder, successor):
                self._replace(self.datasets[subject, number], holder, successor)
            case "ErasureNoticed", (datasets, versions):
                self._erase(subject, actor, zip(datasets, versions, strict=True))
            case "ErasureAcknowledged", ():
                self.erasures[subject].acknowledged[actor] = event.time
            case "DatasetWithdrawn", ():
                self._withdraw(subject)
            case "SealRegistered", (dataset, number, rows, custodians):
                self.seals[subject] = Seal(subject, actor, dataset, number, rows, custodians)
                self.seals_of.setdefault(dataset, []).append(self.seals[subject])
            case "CustodyOffered", (key, signature):
                self.seals[subject].offers[actor] = Offer(key, signature)
            case "KeysDelivered", (envelopes,):
                self.seals[subject].envelopes = envelopes
            case "CustodyAccepted", ():
                self.seals[subject].accepted.add(actor)
            case "CustodyLost", ():
                self._end_seals(f"{self.names([actor])}'s loss of its keys", [self.seals[subject]])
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
                study = Study(subject, actor, terms, owners)
                self.studies[subject] = self.open_studies[subject] = study
            case "StudyApproved", (position, seal, commitment):
                (study := self.studies[subject]).approved.add(position)
                study.seals |= {} if study.terms.federated else {position: seal}
                study.approvals[actor] = commitment
            case "StudyRefused", _:
                self._close(subject, "refused").named = (actor,)
            case "StudyKeyOffered", (seat, key, signature):
                self.studies[subject].offers[seat] = Offer(key, signature)
            case "ReplyRecorded", (seat, digest):
                self.studies[subject].replies[seat] = digest
            case "StudyCompleted", (commitment, result):
                study = self._close(subject, "completed")
                study.commitment, study.result = commitment, result
            case "StudyAborted", (missing,):
                self._close(subject, "aborted").named = missing
            case "PriceSet", (price,):
                self.prices[subject] = Price(*price)
            case "AccessRequested", (dataset, purpose, document, price):
                owner = self.datasets[dataset, 1].owner
                grant = Grant(subject, actor, owner, dataset, purpose, document, Price(*price))
                self.grants[subject] = grant
                self.grants_of.setdefault(dataset, []).append(grant)
            case "AccessGranted", (version, expiry, commitment, _):
                (grant := self.grants[subject]).stage = "granted"
                grant.version, grant.expiry, grant.commitment = version, expiry, commitment
            case "AccessRefused", ():
                self.grants[subject].stage = "refused"
            case "AccessRevoked", ():
                self.grants[subject].stage = "revoked"
            case "ReleaseAsked", (number, key, signature):
                self.grants[subject].releases.append(Release(number, Offer(key, signature)))
            case "KeysReleased", (number, version, envelope):
                release = self.grants[subject].releases[number - 1]
                release.version, release.envelope, release.time = version, envelope, event.time
            case "ReleaseConfirmed", (number,):
                self.grants[subject].releases[number - 1].confirmed = True

    def _carry(self, motion: Motion) -> None:
        motion.carried, account = True, motion.card.account
        for other in self.motions.values():
            other.closed |= other.card.account == account
        self.members[account] = motion.card
        self.keys.setdefault(account, []).append(motion.card.key)
        self.suspended.pop(account, None)
        if motion.action is Action.SUSPEND:
            self.suspended[account] = self.time
            cause = f"the suspension of {motion.card.name}"
            self._cancel(cause, lambda study: account in (*study.seats, *study.owners))
            self._end_standings(cause, lambda standing: standing.owner == account)
            self._end_grants(cause, (g for g in self.grants.values() if g.grantee == account))

    def _replace(self, dataset: Dataset, holder: Address, successor: Address) -> None:
        holders = tuple(successor if h == holder else h for h in dataset.version.holders)
        dataset.version = dataset.version._replace(holders=holders)
        dataset.owed.pop(holder, None)
        dataset.owed[successor] = self.time
        dataset.former = (dataset.former | {holder}) - {successor}

    def _erase(self, id_: bytes, owner: Address, versions: Iterable[tuple[bytes, int]]) -> None:
        erasure = self.erasures[id_] = Erasure(id_, owner, self.time, {}, {owner: {"owner"}})
        for dataset, last in versions:
            erasure.retired[dataset] = max(last, erasure.retired.get(dataset, 0))
            self.retired[dataset] = max(last, self.retired.get(dataset, 0))
            held = [self.datasets[dataset, number] for number in range(1, last + 1)]
            seals = [seal for seal in self.seals_of.get(dataset, ()) if seal.number <= last]
            parts = {
                "holder": [h for d in held for h in (*d.version.holders, *sorted(d.former))],
                "custodian": [custodian for seal in seals for custodian in seal.custodians],
                "grantee": [g.grantee for g in self.grants_of.get(dataset, ()) if g.released],
            }
            for part, members in parts.items():
                for member in members:
                    erasure.parts.setdefault(member, set()).add(part)
            self._end_seals(f"an erasure in dataset {short(dataset)}", seals)
        self._cancel(
            f"an erasure at {self.names([owner])}",
            lambda study: any(map(self.is_retired, study.terms.datasets, study.terms.versions)),
        )

    def _withdraw(self, dataset: bytes) -> None:
        self.withdrawn.add(dataset)
        cause = f"the withdrawal of dataset {short(dataset)}"
        self._cancel(cause, lambda study: dataset in study.terms.datasets)
        self._end_seals(cause, self.seals_of.get(dataset, []))
        self._end_grants(cause, self.grants_of.get(dataset, ()))

    def _end_seals(self, cause: str, seals: list[Seal]) -> None:
        if not (ids := {seal.id for seal in seals if not seal.ended}):
            return
        for seal in seals:
            seal.ended = seal.ended or cause
        self._cancel(cause, lambda study: not ids.isdisjoint(study.seals.values()))
        self._end_standings(cause, lambda standing: not ids.isdisjoint(standing.allowance.seals))

    def _end_grants(self, cause: str, grants: Iterable[Grant]) -> None:
        for grant in grants:
            if grant.stage in ("requested", "granted"):
                grant.stage, grant.cause = "cancelled", cause

    def _use(self, standing: Standing, study: Study) -> None:
        study.seals |= self.covered(standing, study)
        study.approved |= study.seals.keys()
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
        for study in list(filter(affected, self.open_studies.values())):
            self._close(study.id, "cancelled").cause = cause

    def _close(self, id_: bytes, status: Status) -> Study:
        self.open_studies.pop(id_, None)
        self.studies[id_].status = status
        return self.studies[id_]
