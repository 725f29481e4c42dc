"""A custodian's one reply to a study: computed on shares, noised, masked, signed and encrypted."""

import hashlib
from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Study
from coprime_ledger.terms import CUSTODIANS, RECIPIENT_SEAT, short
from coprime_ml.privacy import noise
from coprime_ml.statistics import RING, custodian_term
from coprime_node.crypto import envelopes, sharing
from coprime_node.crypto.masks import add_zero_sum_mask
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.studies import seats
from coprime_node.studies.custody import held_keys
from coprime_node.studies.gate import authorise
from coprime_node.studies.plan import Need, Plan, Request, awaited
from coprime_node.studies.sealing import read_rows
from coprime_rns import Residues

MAX_REQUEST = 1024


def answer(node: Node, message: bytes) -> bytes:
    """Reply to a request. Asking again gets the same bytes, never a second draw of the noise."""
    if len(message) > MAX_REQUEST:
        raise Refused(f"A request has at most {MAX_REQUEST} bytes.")
    request = Request.from_bytes(message, "The request")
    with node.home.lock("reply"):
        plan = authorise(node, request.study)
        if request != plan.request:
            raise Refused(
                f"The request's round or inputs disagree with study {short(request.study)} "
                "on the ledger."
            )
        study, seat = plan.study, plan.study.terms.custodians.index(node.me)
        if (envelope := _stored(node, request)) is None:
            if seat in study.replies:
                raise Refused(f"{node.name} has replied before, and no longer has that reply.")
            envelope = _compute(node, plan, seat)
            with transaction(node.database):
                row = study.id, request.inputs, envelope
                node.database.execute("INSERT INTO replies VALUES (?, ?, ?)", row)
                node.vault.destroy(seats.secret_name(study, seat))
        if seat not in study.replies:
            node.ledger.studies.record_reply(study.id, seat, hashlib.sha256(envelope).digest())
        return envelope


def duties(node: Node) -> Iterator[Duty]:
    """Record a stored reply that the ledger lacks, after a crash or a reorganisation."""
    for (id_,) in node.database.execute("SELECT study FROM replies").fetchall():
        study = node.state.studies.get(id_)
        if study and study.status == "open":
            need, members = awaited(node.state, study)
            if need is Need.REPLY and node.me in members:
                yield Duty(id_, "record its reply", partial(_record, node, study))


def _record(node: Node, study: Study) -> None:
    answer(node, Plan.read(node, study).request.to_bytes())


def _stored(node: Node, request: Request) -> bytes | None:
    query = "SELECT inputs, envelope FROM replies WHERE study = ?"
    if (row := node.database.execute(query, [request.study]).fetchone()) is None:
        return None
    if row[0] != request.inputs:
        raise Refused(f"{node.name} has already replied to this study, with other inputs.")
    return bytes(row[1])


def _compute(node: Node, plan: Plan, seat: int) -> bytes:
    study = plan.study
    keys = {other: seats.public_key(node, study, other) for other in range(CUSTODIANS)}
    recipient = seats.public_key(node, study, RECIPIENT_SEAT)
    secret = node.vault[seats.secret_name(study, seat)]

    term = custodian_term(plan.layout, _shares(node, plan, seat))
    if plan.party_noise:
        term = RING.total(term, RING.from_signed(noise(plan.layout.size, plan.party_noise)))
    add_zero_sum_mask(term, seat, secret, keys, plan.request.inputs)
    return envelopes.wrap(
        sharing.pack(term), recipient, node.identity.signer, plan.reply_context(seat)
    )


def _shares(node: Node, plan: Plan, seat: int) -> Iterator[tuple[Residues, Residues]]:
    for seal in (node.state.seals[seal_id] for seal_id in plan.study.seals.values()):
        sealed = read_rows(node, seal)
        blocks = map(node.store.get, sealed.blocks)
        yield from sharing.shares(seat, held_keys(node, seal), sealed.rows, sealed.width, blocks)
