"""What a study computes, worked out from the ledger and the document that it points to."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from pydantic import Field

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.state import State
from coprime_ledger.subjects import Dataset, Study
from coprime_ledger.terms import CUSTODIANS, Address, short
from coprime_ml.calibration import Calibration
from coprime_ml.descent import Descent
from coprime_ml.facts import Facts
from coprime_ml.privacy import party_scale
from coprime_ml.statistics import Layout
from coprime_ml.validation import Validation
from coprime_node.crypto.tags import Tag
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record
from coprime_node.studies.document import (
    Blind,
    Calibrating,
    Evaluating,
    Head,
    Network,
    StudyDocument,
)

MAX_ANCESTORS = 64
MAX_REPLY = 1 << 28
"""Integers in a reply, which is four times the largest network that ships."""


class Need(StrEnum):
    APPROVAL = "approval"
    CUSTODY = "custody of the sealed rows"
    KEY = "a one-time key"
    REPLY = "a reply"
    MODEL = "the result"


class Request(Record):
    """All that Flower carries to the roster. It can name a round, and cannot change one."""

    study: Bytes32
    round: int
    size: int = Field(gt=0, le=MAX_REPLY)
    parcel: bytes = Field(max_length=32)
    """The CID of a federated round's input, which only the recipient can have made."""
    inputs: Bytes32


@dataclass(frozen=True)
class Plan:
    study: Study
    document: StudyDocument

    @classmethod
    def read(cls, node: Node, study: Study) -> Self:
        what = f"The document of study {short(study.id)}"
        document = node.documents.get(study.terms.document, StudyDocument, what)
        if fault := document.disagreement(study.terms):
            raise BadInput(f"{what} disagrees with its terms on the ledger. {fault}")
        return cls(study, document)

    @property
    def facts(self) -> Facts:
        document, terms = self.document, self.study.terms
        return Facts(
            document.spec, document.patients, terms.rho, len(terms.roster), document.counts
        )

    @property
    def sites(self) -> list[Address]:
        return list(dict.fromkeys(self.study.owners))

    @property
    def rounds(self) -> int:
        task = self.document.task
        if isinstance(task, Network):
            return task.recipe.total_rounds
        return 1 if isinstance(task, Blind) else self.arithmetic().rounds

    def arithmetic(self) -> Descent | Calibration | Validation:
        """The algorithm of a federated study that needs no torch."""
        try:
            match task := self.document.task:
                case Head():
                    return Descent(self.facts, task.settings)
                case Calibrating():
                    return Calibration(self.facts, task.settings)
                case Evaluating():
                    models = len(self.document.sources)
                    return Validation(self.facts, task.settings, len(self.sites), models)
        except ValueError as error:
            raise BadInput(str(error)) from None
        raise TypeError(task.kind)

    @property
    def layout(self) -> Layout:
        """What a blind study opens."""
        spec, task = self.document.spec, self.document.task
        assert isinstance(task, Blind)
        return Layout(spec.dimension, len(spec.classes), task.moments, not self.study.terms.exact)

    @property
    def party_noise(self) -> int:
        """The scale of each custodian's noise, in the integers that are opened."""
        if self.study.terms.exact:
            return 0
        return party_scale(self.layout.squared_sensitivity, self.study.terms.rho, CUSTODIANS)

    @property
    def total_noise(self) -> float:
        return float(self.party_noise * CUSTODIANS**0.5)

    def request(self, round_: int = 1, size: int = 0, parcel: bytes = b"") -> Request:
        """`inputs` covers the terms, seals, roster and one-time keys, and the round's own input."""
        study = self.study
        if not study.terms.federated:
            round_, size, parcel = 1, self.layout.size, b""
        seals = (seal for _, seal in sorted(study.seals.items()))
        keys = (offer.key for _, offer in sorted(study.offers.items()))
        inputs = Tag.ROUND.hash(study.id, round_, size, parcel, *study.seats, *seals, *keys)
        return Request(study=study.id, round=round_, size=size, parcel=parcel, inputs=inputs)


def ancestors(node: Node, plan: Plan) -> list[Study]:
    """The studies whose results went into this one, at any remove."""
    found: dict[bytes, Study] = {}
    pending = list(plan.document.sources)
    while pending:
        if (id_ := pending.pop()) not in found:
            if len(found) == MAX_ANCESTORS:
                raise BadInput(f"A study can build on at most {MAX_ANCESTORS} others.")
            found[id_] = node.state.study(id_)
            pending += Plan.read(node, found[id_]).document.sources
    return list(found.values())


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
        Need.REPLY: [member for seat, member in seats[:-1] if seat not in study.replies],
        Need.MODEL: [study.recipient],
    }
    return next((need, list(dict.fromkeys(who))) for need, who in steps.items() if who)


def is_ready(state: State, study: Study) -> bool:
    """Whether everything is in place for the round."""
    return awaited(state, study)[0] in (Need.REPLY, Need.MODEL)


def own_datasets(node: Node, study: Study) -> dict[int, Dataset]:
    """This node's datasets in a study, by position."""
    return {
        position: node.state.dataset(study.terms.datasets[position], study.terms.versions[position])
        for position, owner in enumerate(study.owners)
        if owner == node.me
    }
