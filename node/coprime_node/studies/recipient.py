"""The recipient's side of a study: propose it, run its round, and keep the model."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from functools import partial

import safetensors.numpy

from coprime_ledger.errors import BadInput, CoprimeError, Unavailable
from coprime_ledger.subjects import Dataset, Study
from coprime_ledger.terms import (
    CUSTODIANS,
    RECIPIENT_SEAT,
    Address,
    Purpose,
    Terms,
    short,
    study_id,
)
from coprime_ml.discriminant import Discriminant, solve
from coprime_ml.statistics import OPENED_MULTIPLE, Statistics
from coprime_node.crypto import envelopes, sharing
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.flower.carrier import Pending
from coprime_node.node import Duty, Node
from coprime_node.studies import seats
from coprime_node.studies.plan import Need, Plan, StudyDocument, awaited, is_ready, is_shunned

MODEL_FORMAT = {"format": "1"}


class Missing(Unavailable):
    """The study cannot go on without these members."""

    def __init__(self, node: Node, need: Need, members: list[Address], why: str = "") -> None:
        super().__init__(f"It needs {need} from {node.state.names(members)}.", hint=why)
        self.need, self.members = need, members


def propose(
    node: Node,
    datasets: Sequence[Dataset],
    document: StudyDocument,
    custodians: tuple[Address, ...],
    rho: int,
    purpose: Purpose,
) -> bytes:
    """Put a study on the ledger and return its id. With a `rho` of 0 it is exact."""
    terms = Terms(
        node.documents.put(document),
        not rho,
        rho,
        purpose,
        custodians,
        tuple(dataset.id for dataset in datasets),
        tuple(dataset.number for dataset in datasets),
    )
    node.ledger.studies.propose(terms)
    return study_id(node.ledger.consortium.chain_id, node.ledger.studies.address, node.me, terms)


def result(node: Node, study: Study) -> tuple[Plan, Statistics, Discriminant]:
    """A completed study's model, checked against the commitment on the ledger."""
    stored = _stored(node, study)
    if stored is None or Tag.MODEL.hash(*stored) != study.commitment:
        raise CoprimeError(f"{node.name} has no model that matches study {short(study.id)}.")
    plan, arrays = Plan.read(node, study), safetensors.numpy.load(stored[1])
    statistics = Statistics(plan.layout, arrays["statistics"])
    return plan, statistics, Discriminant(arrays["weights"], arrays["bias"])


def duties(node: Node) -> Iterator[Duty]:
    for study in node.state.studies.values():
        if study.recipient == node.me and study.status == "open" and not study.unapproved:
            yield Duty(study.id, "finish the study", partial(_advance, node, study))


def _advance(node: Node, study: Study) -> None:
    if is_shunned(node, study) and not _stored(node, study):
        node.ledger.studies.abort(study.id, [node.me])
        return
    plan = Plan.read(node, study)
    with transaction(node.database):
        node.database.execute("INSERT OR IGNORE INTO waits VALUES (?, ?)", [study.id, time.time()])
    try:
        stored = _stored(node, study) or _run_round(node, plan)
    except Missing as missing:
        query = "SELECT since FROM waits WHERE study = ?"
        (since,) = node.database.execute(query, [study.id]).fetchone()
        if time.time() - since > 3600 * plan.document.wait_hours and node.me not in missing.members:
            node.ledger.studies.abort(study.id, missing.members)
        elif missing.need is Need.REPLY:
            raise
        else:
            # The ledger shows whose turn it is, so this is no problem of the recipient's.
            raise Pending from None
    else:
        if len(node.sync().study(study.id).replies) < CUSTODIANS:
            # After a reorganisation, the custodians record their replies again.
            raise Pending
        node.ledger.studies.complete(study.id, Tag.MODEL.hash(*stored))


def _run_round(node: Node, plan: Plan) -> tuple[bytes, bytes]:
    study = plan.study
    if not is_ready(node.state, study):
        raise Missing(node, *awaited(node.state, study))
    answers = node.carrier(plan.request.to_bytes(), study.terms.custodians)
    # Each custodian put its reply's hash on the ledger, which says whose a reply is.
    study = node.sync().study(study.id)
    received = {hashlib.sha256(reply).digest(): reply for reply in answers.replies}
    secret = node.vault[seats.secret_name(study, RECIPIENT_SEAT)]
    terms, silent, errors = [], [], list(answers.errors)
    for seat, custodian in enumerate(study.terms.custodians):
        if (envelope := received.get(study.replies.get(seat, b""))) is None:
            silent.append(custodian)
            continue
        try:
            sender = node.signer_of(custodian)
            packed = envelopes.unwrap(envelope, secret, sender, plan.reply_context(seat))
            terms.append(sharing.unpack(packed, (plan.layout.size,)))
        except BadInput as error:
            silent.append(custodian)
            errors.append(str(error))
    if silent:
        raise Missing(node, Need.REPLY, silent, " ".join(dict.fromkeys(errors)))

    statistics = Statistics.open(plan.layout, terms)
    head = solve(statistics, plan.total_noise / OPENED_MULTIPLE)
    arrays = {"statistics": statistics.entries, "weights": head.weights, "bias": head.bias}
    stored = os.urandom(32), safetensors.numpy.save(arrays, MODEL_FORMAT)
    with transaction(node.database):
        node.database.execute("INSERT INTO models VALUES (?, ?, ?)", [study.id, *stored])
        node.vault.destroy(seats.secret_name(study, RECIPIENT_SEAT))
    return stored


def _stored(node: Node, study: Study) -> tuple[bytes, bytes] | None:
    """The salt and the model."""
    query = "SELECT salt, model FROM models WHERE study = ?"
    row = node.database.execute(query, [study.id]).fetchone()
    return (row[0], row[1]) if row else None
