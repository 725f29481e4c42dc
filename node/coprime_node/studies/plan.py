"""What a study computes, worked out from the ledger and the document that it points to."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from coprime_ledger.errors import Refused
from coprime_ledger.state import State
from coprime_ledger.subjects import Study
from coprime_ledger.terms import CUSTODIANS, Address, short
from coprime_ml.privacy import party_scale
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import Layout
from coprime_node.crypto.tags import Tag
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record

ROUNDS = 1
MAX_TITLE = 200


class Need(StrEnum):
    APPROVAL = "approval"
    CUSTODY = "custody of the sealed rows"
    KEY = "a one-time key"
    REPLY = "a reply"
    MODEL = "the model"


class StudyDocument(Record):
    method: Literal["blind"] = "blind"
    title: str = Field(default="", max_length=MAX_TITLE)
    spec: FeatureSpec
    moments: bool
    """Whether second moments are opened, beside the class counts and class sums."""
    wait_hours: float = Field(gt=0, le=366 * 24)
    """How long the recipient waits for a missing member once every owner has approved."""


class Request(Record):
    """All that Flower carries to a custodian. It can name a round, and cannot change one."""

    study: Bytes32
    round: int
    inputs: Bytes32


@dataclass(frozen=True)
class Plan:
    study: Study
    document: StudyDocument

    @classmethod
    def read(cls, node: Node, study: Study) -> Self:
        what = f"The document of study {short(study.id)}"
        return cls(study, node.documents.get(study.terms.document, StudyDocument, what))

    @property
    def layout(self) -> Layout:
        spec = self.document.spec
        return Layout(spec.dimension, len(spec.classes), self.document.moments)

    @property
    def party_noise(self) -> int:
        """The scale of each custodian's noise, in the integers that are opened."""
        if self.study.terms.exact:
            return 0
        return party_scale(self.layout.squared_sensitivity, self.study.terms.rho, CUSTODIANS)

    @property
    def total_noise(self) -> float:
        return float(self.party_noise * CUSTODIANS**0.5)

    @property
    def request(self) -> Request:
        """The study's one round. `inputs` covers its terms, seals, roster and one-time keys."""
        study = self.study
        seals = (seal for _, seal in sorted(study.seals.items()))
        keys = (offer.key for _, offer in sorted(study.offers.items()))
        inputs = Tag.ROUND.hash(study.id, ROUNDS, *study.seats, *seals, *keys)
        return Request(study=study.id, round=ROUNDS, inputs=inputs)

    def reply_context(self, seat: int) -> bytes:
        return Tag.REPLY.context(self.request.inputs, seat)


def ending(state: State, study: Study) -> str:
    named = state.names(study.named)
    endings = {
        "open": "",
        "completed": "is complete",
        "refused": f"was refused by {named}",
        "aborted": f"was aborted for want of {named}" if named else "was aborted",
        "cancelled": f"was cancelled by {study.cause}",
    }
    return endings[study.status]


def require_open(state: State, study: Study) -> None:
    if study.status != "open":
        raise Refused(f"Study {short(study.id)} {ending(state, study)}.")


def is_shunned(node: Node, study: Study) -> bool:
    """A restored home cannot know what it has answered, so it must not answer again."""
    query = "SELECT 1 FROM shunned WHERE study = ?"
    return node.database.execute(query, [study.id]).fetchone() is not None


def awaited(state: State, study: Study) -> tuple[Need, list[Address]]:
    """What an open study needs next, and from whom."""
    seats = list(enumerate(study.seats))
    steps = {
        Need.APPROVAL: study.unapproved,
        Need.CUSTODY: [
            member for seal in study.seals.values() for member in state.seals[seal].awaited
        ],
        Need.KEY: [member for seat, member in seats if seat not in study.offers],
        Need.REPLY: [member for seat, member in seats[:CUSTODIANS] if seat not in study.replies],
        Need.MODEL: [study.recipient],
    }
    return next((need, list(dict.fromkeys(who))) for need, who in steps.items() if who)


def is_ready(state: State, study: Study) -> bool:
    """Whether everything is in place for the round."""
    return awaited(state, study)[0] in (Need.REPLY, Need.MODEL)
