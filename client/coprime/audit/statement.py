"""A hospital's signed answer to "who used this patient's images, and under whose approval?"."""

from collections.abc import Sequence
from typing import Literal, Self

from coprime_ledger.errors import BadInput
from coprime_ledger.events import Event
from coprime_ledger.state import State
from coprime_ledger.terms import Purpose, short, spelled
from coprime_node.crypto.commitments import Approver, Membership
from coprime_node.crypto.envelopes import Signer, verify
from coprime_node.crypto.tags import Tag
from coprime_node.records import Bytes32, Record

Kind = Literal["private study", "exact study", "standing approval", "grant"]


class Use(Record):
    """An approval that covered the patient. Without an `approver`, it only may have."""

    kind: Kind
    id: Bytes32
    recipients: tuple[str, ...]
    purposes: tuple[str, ...]
    outcome: str
    approver: Approver | None = None
    membership: Membership | None = None

    @classmethod
    def of(cls, state: State, id_: bytes, now: float) -> Self:
        """What the ledger says of a study, a standing approval or a grant."""
        if study := state.studies.get(id_):
            kind: Kind = "exact study" if study.terms.exact else "private study"
            members, purposes = [study.recipient], [study.terms.purpose]
            outcome: str = "gave a result" if study.status == "completed" else study.status
        elif grant := state.grants.get(id_):
            kind, members, purposes = "grant", [grant.grantee], [grant.purpose]
            outcome = f"{grant.status(now)}, {'' if grant.released else 'not '}fetched"
        else:
            standing = state.standings[id_]
            kind, members = "standing approval", list(standing.allowance.recipients)
            purposes = [p for p in Purpose if standing.allowance.purposes >> p & 1]
            outcome = "ended" if standing.ended or now > standing.allowance.expiry else "in force"
        return cls(
            kind=kind,
            id=id_,
            recipients=tuple(state.names([member]) for member in members),
            purposes=tuple(spelled(Purpose(purpose)) for purpose in purposes),
            outcome=outcome,
        )


class Archived(Record):
    dataset: Bytes32
    name: str
    files: int


class Statement(Record):
    consortium: Bytes32
    hospital: str
    patient: str
    """The pseudonym. The hospital's own number for the patient is not in it."""
    time: int
    events: int
    """How long the trail was when it was made."""
    archived: tuple[Archived, ...]
    erasure: Bytes32 | None
    uses: tuple[Use, ...]
    signature: bytes = b""

    @property
    def signed_bytes(self) -> bytes:
        return Tag.PATIENT_REPORT.context(self.model_dump_json(exclude={"signature"}))

    @property
    def extent(self) -> str:
        proved = sum(use.approver is not None for use in self.uses)
        return (
            f"{self.hospital} signed it, and {proved} of its {len(self.uses)} uses open a "
            "commitment on the ledger. That there are no others is the hospital's word."
        )

    def fault(self, fingerprint: str, events: Sequence[Event], state: State) -> str:
        """Say how it disagrees with a trail that is at least as long. Empty if it does not."""
        if self.consortium.hex() != fingerprint:
            return "It is from another consortium."
        then = State()
        for event in events[: self.events]:
            then.apply(event)
        try:
            hospital = then.account(self.hospital)
            signer = Signer(self.hospital, [then.members[hospital].key])
            verify(signer, self.signature, self.signed_bytes, "report")
        except BadInput as error:
            return error.message
        if self.erasure and getattr(state.erasures.get(self.erasure), "owner", None) != hospital:
            return "Its erasure is not on the ledger."
        committed = {
            **{
                s.id: s.approvals[hospital]
                for s in then.studies.values()
                if hospital in s.approvals
            },
            **{
                s.id: s.allowance.commitment for s in then.standings.values() if s.owner == hospital
            },
            **{g.id: g.commitment for g in then.grants.values() if g.owner == hospital},
        }
        for use in self.uses:
            what = f"{use.kind} {short(use.id)}"
            bare = use.model_copy(update={"approver": None, "membership": None})
            if use.id not in committed or bare != Use.of(then, use.id, self.time):
                return f"The ledger does not have {what} as it describes it."
            cohort = use.membership.cohort(self.patient) if use.membership else b""
            if use.approver and use.approver.commit(cohort) != committed[use.id]:
                return f"Its approver or its patient is not what the ledger has for {what}."
        return ""
