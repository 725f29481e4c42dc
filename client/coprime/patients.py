"""`member.patients`: what a hospital has of one patient, who used it, and erasing it."""

import time
from contextlib import suppress
from dataclasses import dataclass

from coprime._arguments import signoff
from coprime._waiting import Advance, wait
from coprime.audit.statement import Archived, Statement, Use
from coprime_ledger.errors import BadInput, Refused, Unavailable
from coprime_ledger.state import State
from coprime_ledger.terms import Role, moment, owned_id, short
from coprime_node import backup
from coprime_node.access.granting import own_grant
from coprime_node.archive import erasing
from coprime_node.archive.patients import pseudonyms
from coprime_node.crypto.commitments import membership
from coprime_node.daemon import FAULTS, problems
from coprime_node.node import Node
from coprime_node.signoff import Signoff
from coprime_node.studies.budget import ANYONE, count_unrecorded

COHORTS = "(SELECT study AS subject, patient FROM releases UNION SELECT * FROM disclosures)"


@dataclass(frozen=True)
class InDataset:
    id: str
    name: str
    versions: tuple[int, ...]
    files: int
    held: int


@dataclass(frozen=True)
class Acknowledgement:
    member: str
    parts: tuple[str, ...]
    """owner, holder, custodian or grantee."""
    time: str | None


@dataclass(frozen=True)
class Erasure:
    """What erasing a patient would do, or the receipt for it."""

    patient: str
    """The pseudonym."""
    datasets: tuple[InDataset, ...]
    inbox: int
    uses: tuple[Use, ...]
    cancels: tuple[str, ...]
    """The open studies and the standing approvals that end with it."""
    out_of_reach: tuple[str, ...]
    id: str = ""
    """Empty in a preview, as are the rest."""
    steward: str = ""
    time: str = ""
    acknowledgements: tuple[Acknowledgement, ...] = ()
    complete: bool = False
    problems: tuple[str, ...] = ()


class Patients:
    """A patient is given by the hospital's own number for them, or by their pseudonym."""

    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance = node, advance

    def preview_erasure(self, patient: str, *, absent: bool = False) -> Erasure:
        """Change nothing. For a patient who has been erased, this is the receipt as it stands."""
        return self._erasure(self._find(patient, absent))

    def erase(self, patient: str, *, steward: str | None = None, absent: bool = False) -> Erasure:
        """Erase a patient from every dataset, for good, and wait for the others to follow.

        With `absent`, the patient need not have arrived yet.
        """
        node, pseudonym = self._node, self._find(patient, absent)
        id_ = erasing.erase(node, pseudonym, patient.strip(), signoff(steward, "").approver.steward)
        # If this fails, the daemon tries again, and does not acknowledge until it has succeeded.
        with suppress(*FAULTS):
            backup.refresh(node)

        def pending(state: State) -> str:
            if id_ not in state.erasures:
                return "The erasure is not on the ledger yet."
            awaited = state.names(state.erasures[id_].awaited)
            return awaited and f"The erasure needs an acknowledgement from {awaited}."

        with suppress(Unavailable):
            wait(node, self._advance, pending, id_)
        return self._erasure(pseudonym)

    def report(self, patient: str) -> Statement:
        """Sign a statement of who used the patient, which `audit.verify` can check."""
        node, pseudonym = self._node, self._find(patient, False)
        found, state, now = erasing.footprint(node, pseudonym), node.sync(), int(time.time())
        own = erasing.own_erasures(node).get(pseudonym)
        erasure = owned_id(node.me, own.handle) if own else b""
        statement = Statement(
            consortium=node.ledger.consortium.fingerprint,
            hospital=node.name,
            patient=pseudonym,
            time=now,
            events=state.count,
            archived=tuple(
                Archived(dataset=d.dataset, name=d.name, files=d.files) for d in found.datasets
            ),
            erasure=erasure if erasure in state.erasures else None,
            uses=self._uses(pseudonym, now),
        )
        signature = node.identity.signer.sign(statement.signed_bytes)
        return statement.model_copy(update={"signature": signature})

    def _find(self, typed: str, absent: bool) -> str:
        node, typed = self._node, typed.strip()
        if node.home.settings.role is not Role.HOSPITAL:
            raise Refused("Only a hospital has patients.")
        # An erasure at home should not have to wait for the chain.
        with suppress(Unavailable):
            node.sync()
        if found := erasing.find_patient(node, typed):
            return found
        if absent and typed:
            return pseudonyms(node).patient(typed)
        similar = [t for t in (typed.upper(), typed.lower()) if erasing.find_patient(node, t)]
        hint = f"It has {similar[0]!r}." if similar else "Letter case and leading zeros count."
        raise BadInput(f"{node.name} has no patient {typed!r}.", hint=hint)

    def _uses(self, patient: str, now: int) -> tuple[Use, ...]:
        node, state = self._node, self._node.state
        count_unrecorded(node)
        query = f"SELECT DISTINCT subject FROM {COHORTS} WHERE patient IN (?, ?)"
        subjects = {subject for (subject,) in node.database.execute(query, [patient, ANYONE])}
        # A grant whose record a restore has lost could have covered anyone.
        grants = [g for g in state.grants.values() if g.owner == node.me and g.commitment]
        subjects |= {grant.id for grant in grants if not own_grant(node, grant)}
        approvals = {
            **{s.id: s.id for s in state.studies.values() if node.me in s.approvals},
            **{
                id_: s.id
                for s in state.standings.values()
                if s.owner == node.me
                for id_ in (s.id, *s.studies)
            },
            **{grant.id: grant.id for grant in grants},
        }
        return tuple(
            Use.of(state, id_, now).model_copy(update=self._opening(approval, patient))
            for id_, approval in approvals.items()
            if approval in subjects
        )

    def _opening(self, approval: bytes, patient: str) -> dict[str, object]:
        if (record := Signoff.find(self._node, approval)) is None:
            return {}
        query = f"SELECT patient FROM {COHORTS} WHERE subject = ?"
        cohort = [member for (member,) in self._node.database.execute(query, [approval])]
        return {"approver": record.approver, "membership": membership(record.seed, cohort, patient)}

    def _erasure(self, patient: str) -> Erasure:
        node, state = self._node, self._node.state
        own = erasing.own_erasures(node).get(patient)
        found = own or erasing.footprint(node, patient)
        datasets = tuple(
            InDataset(d.dataset.hex(), d.name, d.versions, d.files, d.held) for d in found.datasets
        )
        uses = self._uses(patient, int(time.time()))
        facts = patient, datasets, found.inbox, uses
        beyond = tuple(self._out_of_reach(uses))
        if own is None:
            return Erasure(*facts, self._pending({d.dataset for d in found.datasets}), beyond)
        noticed = state.erasures.get(id_ := owned_id(node.me, own.handle))
        times = {
            member: moment(at) for member, at in (noticed.acknowledged if noticed else {}).items()
        }
        acknowledgements = tuple(
            Acknowledgement(state.names([member]), tuple(sorted(parts)), times.get(member))
            for member, parts in (noticed.parts if noticed else {node.me: {"owner"}}).items()
        )
        complete = all(each.time for each in acknowledgements)
        troubles = () if complete else tuple(problems(node))
        signed = id_.hex(), own.steward, moment(own.time)
        return Erasure(*facts, (), beyond, *signed, acknowledgements, complete, troubles)

    def _pending(self, datasets: set[bytes]) -> tuple[str, ...]:
        state = self._node.state
        studies = [s for s in state.open_studies.values() if datasets & set(s.terms.datasets)]
        standings = [
            standing
            for standing in state.standings.values()
            if not standing.ended
            and any(state.seals[seal].dataset in datasets for seal in standing.allowance.seals)
        ]
        return (
            *(f"study {short(study.id)}" for study in studies),
            *(f"standing approval {short(standing.id)}" for standing in standings),
        )

    def _out_of_reach(self, uses: tuple[Use, ...]) -> list[str]:
        state, found = self._node.state, []
        for use in uses:
            if (study := state.studies.get(use.id)) and study.replies:
                found.append(f"What {use.recipients[0]} got from {use.kind} {short(use.id)}")
            elif (grant := state.grants.get(use.id)) and grant.released:
                found.append(
                    f"The files that {use.recipients[0]} fetched under grant {short(use.id)}"
                )
        return [
            *found,
            "The source folders, the PACS, and anything that `dataset get` or a review wrote",
            "Copies of the key backup or of the home, which still have the patient's key",
        ]
