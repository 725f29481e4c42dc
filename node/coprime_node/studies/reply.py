"""A seat's one reply to each round of a study: stored first, and then sent."""

import hashlib
from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.terms import short
from coprime_ml.statistics import RING
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.staging import Staging, staging
from coprime_node.studies import blind, parcels, seats, secure_sum, sites
from coprime_node.studies.gate import authorise
from coprime_node.studies.plan import Need, Plan, Request, awaited

MAX_REQUEST = 1024


def answer(node: Node, message: bytes) -> bytes:
    """Reply to a request. Asking again gets the same bytes, never a second draw of the noise."""
    if len(message) > MAX_REQUEST:
        raise Refused(f"A request has at most {MAX_REQUEST} bytes.")
    request = Request.from_bytes(message, "The request")
    with staging(node, "reply") as staged:
        plan = authorise(node, request.study)
        agreed = plan.request(request.round, request.size, request.parcel)
        if request != agreed or not 1 <= request.round <= plan.rounds:
            raise Refused(
                f"The request's round or inputs disagree with study {short(request.study)} "
                "on the ledger."
            )
        study, seat = plan.study, plan.study.terms.roster.index(node.me)
        query = "SELECT inputs, envelope FROM replies WHERE study = ? AND round = ?"
        if row := node.database.execute(query, [study.id, request.round]).fetchone():
            inputs, envelope = row
            if inputs != request.inputs:
                raise Refused(f"{node.name} has already replied to this round, with other inputs.")
        else:
            envelope = _reply(staged, plan, seat, request)
        if seat not in study.replies:
            _record(node, study.id)
        return bytes(envelope)


def answered(node: Node, study: bytes) -> int:
    """How many of a study's rounds this node has replied to."""
    query = "SELECT COUNT(*) FROM replies WHERE study = ?"
    return int(node.database.execute(query, [study]).fetchone()[0])


def duties(node: Node) -> Iterator[Duty]:
    """Record a stored reply that the ledger lacks, after a crash or a reorganisation."""
    for id_, study in node.state.open_studies.items():
        need, members = awaited(node.state, study)
        if need is Need.REPLY and node.me in members and answered(node, id_):
            yield Duty(id_, "record its reply", partial(_record, node, id_))


def _reply(staged: Staging, plan: Plan, seat: int, request: Request) -> bytes:
    node, study = staged.node, plan.study
    if (done := answered(node, study.id)) == 0 and seat in study.replies:
        raise Refused(f"{node.name} has replied before, and no longer has that reply.")
    if request.round != done + 1:
        raise Refused(f"{node.name} has answered {done} rounds, so cannot answer {request.round}.")
    send = partial(secure_sum.send, staged, study, seat, request)
    if study.terms.federated:
        state, key = parcels.get(node, study, seat, request)
        integers = sites.noised(node, plan, request, state)
        envelope = send(key, lambda span: RING.from_signed(integers[span]))
    else:
        term = blind.noised_term(node, plan, seat)
        envelope = send(b"", lambda span: term[:, span])
    # A round can take long enough for the study to be refused or cancelled meanwhile.
    authorise(node, study.id)
    with transaction(node.database):
        row = study.id, request.round, request.inputs, envelope
        node.database.execute("INSERT INTO replies VALUES (?, ?, ?, ?)", row)
        staged.keep(seats.round_key(study.id, seat, request.round))
        if request.round == plan.rounds:
            node.vault.destroy(seats.secret_name(study, seat))
    seats.release_rounds(node, study, seat, request.round)
    return envelope


def _record(node: Node, id_: bytes) -> None:
    with node.home.lock("reply"):
        study = authorise(node, id_).study
        if (seat := study.terms.roster.index(node.me)) not in study.replies:
            query = "SELECT envelope FROM replies WHERE study = ? AND round = 1"
            (envelope,) = node.database.execute(query, [id_]).fetchone()
            node.ledger.studies.record_reply(id_, seat, hashlib.sha256(envelope).digest())
