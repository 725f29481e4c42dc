"""Each event in plain words, with the members and the datasets that it concerns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from coprime_ledger.events import Event
from coprime_ledger.state import State
from coprime_ledger.terms import Action, Address, Price, Purpose, moment, short, spelled
from coprime_ml.privacy import epsilon_of

Told = tuple[str, Iterable[Address], Iterable[bytes]]


def privacy(rho: int) -> str:
    return f"private at ε = {epsilon_of(rho):.3g}" if rho else "exact, not private"


@dataclass(frozen=True)
class Narrator:
    """`names` has the text that members gave to datasets and studies, where it is known."""

    state: State
    names: Mapping[str, str]

    def dataset(self, id_: bytes) -> str:
        owner = self.state.names([self.state.dataset(id_).owner])
        return f"{owner}/{self.names.get(id_.hex(), short(id_))}"

    def tell(self, event: Event) -> Told:
        """What its actor did, and whom and what that concerns."""
        if event.kind in ("MotionProposed", "VoteCast", "MotionCarried"):
            return self._motion(event)
        if event.kind == "ContactAnnounced":
            return "announced its network address", (), ()
        state, subject = self.state, event.subject
        for known, tell in (
            (state.studies, self._study),
            (state.grants, self._grant),
            (state.seals, self._seal),
            (state.standings, self._standing),
            (state.erasures, self._erasure),
        ):
            # A member can use one handle for two kinds of thing, which then share an id.
            if subject in known and (told := tell(event))[0]:
                return told
        return self._dataset(event)

    def _motion(self, event: Event) -> Told:
        motion = self.state.motions[number := event.fields()[0]]
        verb = {"MotionProposed": "proposed", "VoteCast": "voted for", "MotionCarried": "carried"}
        action = "give new keys to" if motion.action is Action.ROTATE else spelled(motion.action)
        member = f"the {spelled(motion.card.role)} {motion.card.name}"
        return (
            f"{verb[event.kind]} motion {number}, to {action} {member}",
            [motion.card.account],
            (),
        )

    def _dataset(self, event: Event) -> Told:
        name, names = self.dataset(event.subject), self.state.names
        others: Iterable[Address] = ()
        match event.kind, event.fields():
            case "VersionRegistered", (number, _, _, threshold, others, _):
                held = f"any {threshold} of {names(others)}"
                text = f"registered version {number} of {name}, held by {held}"
            case "ReceiptGiven", (number,):
                text = f"confirmed that it holds its shares of {name}, version {number}"
            case "LossReported", (_, *others):
                text = f"reported that {names(others)} failed to produce a share of {name}"
            case "HolderReplaced", (_, *others):
                text = f"gave {names(others[:1])}'s shares of {name} to {names(others[1:])}"
            case "PriceSet", (price,):
                text = f"set the price of {name}: {Price(*price)}"
            case _:
                text = f"withdrew {name}"
        return text, [self.state.dataset(event.subject).owner, *others], [event.subject]

    def _seal(self, event: Event) -> Told:
        seal = self.state.seals[event.subject]
        rows = f"the sealed rows of {self.dataset(seal.dataset)}, version {seal.number}"
        texts = {
            "SealRegistered": f"registered {rows}, for {self.state.names(seal.custodians)}",
            "CustodyOffered": f"offered a one-time key for {rows}",
            "KeysDelivered": f"sent the custodians their keys to {rows}",
            "CustodyAccepted": f"took custody of {rows}",
            "CustodyLost": f"lost its keys to {rows}",
        }
        return texts.get(event.kind, ""), [seal.owner], [seal.dataset]

    def _standing(self, event: Event) -> Told:
        allowance = self.state.standings[event.subject].allowance
        datasets = [self.state.seals[seal].dataset for seal in allowance.seals]
        recipients = self.state.names(allowance.recipients)
        texts = {
            "StandingGiven": f"gave standing approval {short(event.subject)} for "
            f"{', '.join(map(self.dataset, datasets))} to {recipients}, "
            f"until {moment(allowance.expiry)[:10]}",
            "StandingRevoked": f"revoked standing approval {short(event.subject)}",
        }
        return texts.get(event.kind, ""), allowance.recipients, datasets

    def _study(self, event: Event) -> Told:
        study, name = self.state.studies[event.subject], f"study {short(event.subject)}"
        terms, datasets, others = study.terms, study.terms.datasets, [study.recipient]
        match event.kind, event.fields():
            case "StudyProposed", _:
                title = f' "{self.names[study.id.hex()]}"' if self.names.get(study.id.hex()) else ""
                purpose, others = spelled(Purpose(terms.purpose)), [*study.seats, *study.owners]
                text = f"proposed {name}{title}, {privacy(terms.rho)}, for {purpose}"
            case "StudyApproved", (position, *_):
                datasets = (terms.datasets[position],)
                text = f"approved the use of {self.dataset(datasets[0])} in {name}"
            case "StandingUsed", (standing,):
                others.append(owner := self.state.standings[standing].owner)
                text = f"used {self.state.names([owner])}'s standing approval for {name}"
            case "StudyAborted", (missing,):
                text = f"aborted {name}" + f", for want of {self.state.names(missing)}" * bool(
                    missing
                )
                others += missing
            case kind, _:
                text = {
                    "StudyRefused": f"refused {name}",
                    "StudyKeyOffered": f"offered a one-time key for {name}",
                    "ReplyRecorded": f"replied to {name}",
                    "StudyCompleted": f"received the result of {name}",
                }.get(kind, "")
        return text, others, datasets

    def _grant(self, event: Event) -> Told:
        grant = self.state.grants[event.subject]
        files = f"the files of {self.dataset(grant.dataset)}"
        grantee, id_ = self.state.names([grant.grantee]), short(grant.id)
        texts = {
            "AccessRequested": f"asked for {files}, for {spelled(Purpose(grant.purpose))} ({id_})",
            "AccessGranted": f"granted {grantee} {files} until {moment(grant.expiry)[:10]}, "
            f"price: {grant.price} ({id_})",
            "AccessRefused": f"refused {grantee} {files} ({id_})",
            "AccessRevoked": f"revoked {grantee}'s grant of {files} ({id_})",
            "ReleaseAsked": f"asked for the keys to {files} ({id_})",
            "KeysReleased": f"released the keys to {files} to {grantee} ({id_})",
            "ReleaseConfirmed": f"confirmed that it has fetched {files} ({id_})",
        }
        return texts.get(event.kind, ""), [grant.owner, grant.grantee], [grant.dataset]

    def _erasure(self, event: Event) -> Told:
        erasure = self.state.erasures[event.subject]
        retired = ", ".join(
            f"{self.dataset(id_)} up to version {n}" for id_, n in erasure.retired.items()
        )
        if event.kind == "ErasureNoticed":
            text = (
                f"gave notice of erasure {short(erasure.id)}, which retires {retired or 'nothing'}"
            )
            return text, erasure.parts, erasure.retired
        acknowledged = event.kind == "ErasureAcknowledged"
        return (
            f"acknowledged erasure {short(erasure.id)}" * acknowledged,
            [erasure.owner],
            erasure.retired,
        )
