"""A study's result: encrypted in the block store under a key that only its recipient has."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import safetensors.numpy

from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.subjects import Study
from coprime_ledger.terms import CUSTODIANS, short
from coprime_ml.descent import Descent
from coprime_ml.rounds import Arrays
from coprime_ml.sums import require_state
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.node import Duty, Node
from coprime_node.staging import Staging
from coprime_node.studies.classifiers import Classifier
from coprime_node.studies.document import Blind, Head, Network
from coprime_node.studies.parcels import MAX_PARCEL, arrays_of
from coprime_node.studies.plan import Plan

FORMAT = {"format": "1"}


@dataclass(frozen=True, eq=False)
class Result:
    """The commitment covers `shown` alone, so that can go to an evaluation's sites by itself."""

    shown: bytes
    """A safetensors file: a model, a calibration or an evaluation's counts."""
    statistics: Arrays = field(default_factory=dict)
    salt: bytes = field(default_factory=lambda: os.urandom(32))

    @classmethod
    def of(cls, arrays: Arrays, **statistics: np.ndarray) -> Self:
        ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return cls(safetensors.numpy.save(ordered, FORMAT), statistics)

    @property
    def arrays(self) -> Arrays:
        return arrays_of(self.shown, "A study's result")

    @property
    def commitment(self) -> bytes:
        return Tag.MODEL.hash(self.salt, self.shown)

    @property
    def opening(self) -> np.ndarray:
        return np.frombuffer(self.salt + self.shown, np.uint8)

    @classmethod
    def opened(cls, study: Study, opening: np.ndarray, statistics: Arrays) -> Self:
        data = opening.tobytes()
        if (result := cls(data[32:], statistics, data[:32])).commitment != study.commitment:
            raise BadInput(f"The result of study {short(study.id)} is not the one on the ledger.")
        return result


def keep(staged: Staging, study: Study, result: Result) -> tuple[bytes, bytes, bytes]:
    """Put it into the block store, and return the row for `results`."""
    key = staged.node.vault.ensure(("result", study.id))
    plaintext = safetensors.numpy.save(result.statistics | {"opening": result.opening}, FORMAT)
    cid = staged.put_blob(cipher.encrypt(key, plaintext, Tag.RESULT.context(study.id)))
    return study.id, result.commitment, cid


def load(node: Node, study: Study) -> Result:
    """A completed study's result, checked against the commitment on the ledger."""
    what = f"The result of study {short(study.id)}"
    if study.recipient != node.me or study.status != "completed":
        raise Refused(f"{what} is for {node.state.names([study.recipient])}, once it is complete.")
    if ("result", study.id) not in node.vault:
        raise CoprimeError(f"{what} is newer than the backup that {node.name} was restored from.")
    ciphertext, key = node.store.get_blob(study.result, MAX_PARCEL), node.vault["result", study.id]
    arrays = arrays_of(cipher.decrypt(key, ciphertext, Tag.RESULT.context(study.id), what), what)
    return Result.opened(study, arrays.pop("opening"), arrays)


def classifier(plan: Plan, result: Result) -> Classifier:
    task, spec, arrays = plan.document.task, plan.document.spec, result.arrays
    if isinstance(task, Head):
        descent = Descent(plan.facts, task.settings)
        require_state(arrays, descent.start())
        spec, head = descent.result(arrays)
        return Classifier(spec, None, {"weights": head.weights, "bias": head.bias})
    if not isinstance(task, Blind | Network):
        raise BadInput(f"Study {short(plan.study.id)} is of the kind {task.kind}, with no model.")
    return Classifier(spec, task.recipe if isinstance(task, Network) else None, arrays)


def duties(node: Node) -> Iterator[Duty]:
    """Three members keep the ciphertext, so that it outlives the recipient's disk."""
    claimed = node.claims.subjects()
    for study in node.state.studies.values():
        keepers = study.recipient, *study.terms.roster[:CUSTODIANS]
        if study.result and node.me in keepers and not claimed.get(study.id):
            yield Duty(study.id, "keep the result", partial(_hold, node, study))


def _hold(node: Node, study: Study) -> None:
    node.claims.hold_blob(study.id, study.result, MAX_PARCEL)
    node.claims.mark_whole(study.id)
