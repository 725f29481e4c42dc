"""The recipient's side of a study: run its rounds, with a checkpoint after each, and finish it."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coprime_ledger.errors import Unavailable
from coprime_ledger.subjects import Study
from coprime_ledger.terms import Address
from coprime_ml.discriminant import solve
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.statistics import OPENED_MULTIPLE, Statistics
from coprime_node.database import transaction
from coprime_node.flower.carrier import Pending
from coprime_node.node import Duty, Node
from coprime_node.staging import staging
from coprime_node.studies import parcels, results, seats, secure_sum, sites
from coprime_node.studies.classifiers import Classifier, refusing
from coprime_node.studies.document import Evaluating, Network
from coprime_node.studies.plan import Need, Plan, Request, awaited, is_ready, is_shunned
from coprime_node.studies.results import Result


class Missing(Unavailable):
    """The study cannot go on without these members."""

    def __init__(self, node: Node, need: Need, members: list[Address], why: str = "") -> None:
        super().__init__(f"It needs {need} from {node.state.names(members)}.", hint=why)
        self.need, self.members = need, members


def checkpoint(node: Node, study: bytes) -> Request | None:
    """The request of the round in hand."""
    row = node.database.execute("SELECT request FROM rounds WHERE study = ?", [study]).fetchone()
    return Request.from_bytes(row[0], "A study's checkpoint") if row and row[0] else None


def duties(node: Node) -> Iterator[Duty]:
    for study in node.state.open_studies.values():
        if study.recipient == node.me and not study.unapproved:
            yield Duty(study.id, "go on with the study", partial(_advance, node, study))


def _advance(node: Node, study: Study) -> None:
    query = "SELECT commitment, cid FROM results WHERE study = ?"
    if stored := node.database.execute(query, [study.id]).fetchone():
        if awaited(node.sync(), node.state.study(study.id))[0] is not Need.MODEL:
            # After a reorganisation, the roster records its replies again.
            raise Pending
        node.ledger.studies.complete(study.id, *stored)
        return
    if is_shunned(node, study):
        node.ledger.studies.abort(study.id, [node.me])
        return
    plan = Plan.read(node, study)
    with transaction(node.database):
        query = "INSERT OR IGNORE INTO rounds VALUES (?, NULL, ?)"
        node.database.execute(query, [study.id, time.time()])
    try:
        _run_round(node, plan)
    except Missing as missing:
        query = "SELECT since FROM rounds WHERE study = ?"
        (since,) = node.database.execute(query, [study.id]).fetchone()
        if time.time() - since > 3600 * plan.document.wait_hours and node.me not in missing.members:
            node.ledger.studies.abort(study.id, missing.members)
        elif missing.need is Need.REPLY:
            raise
        else:
            # The ledger shows whose turn it is, so this is no problem of the recipient's.
            raise Pending from None


def _run_round(node: Node, plan: Plan) -> None:
    study = plan.study
    if not is_ready(node.state, study):
        raise Missing(node, *awaited(node.state, study))
    if not study.terms.federated:
        statistics = Statistics(plan.layout, _gather(node, plan, plan.request()) // OPENED_MULTIPLE)
        head = solve(statistics, plan.total_noise / OPENED_MULTIPLE)
        _finish(node, study, Result.of(vars(head), entries=statistics.entries))
        return
    method = seats.kept(node, study, "lead", lambda: sites.algorithm(plan, _head(node, plan)))
    request = checkpoint(node, study.id) or _begin(
        node, plan, method, 1, _start(node, plan, method)
    )
    total = _gather(node, plan, request)
    state, _ = parcels.get(node, study, study.recipient_seat, request)
    with refusing():
        state = method.absorb(request.round, state, total)
    if request.round < method.rounds:
        _begin(node, plan, method, request.round + 1, state)
    elif isinstance(task := plan.document.task, Network):
        trained = Classifier(plan.document.spec, task.recipe, state).network
        _finish(node, study, Result.of(trained.arrays()))
    else:
        _finish(node, study, Result.of(state))


def _head(node: Node, plan: Plan) -> Classifier | None:
    if not (isinstance(plan.document.task, Network) and plan.document.sources):
        return None
    source = node.state.study(plan.document.sources[0])
    return results.classifier(Plan.read(node, source), results.load(node, source))


def _start(node: Node, plan: Plan, method: Algorithm[Any]) -> Arrays:
    if isinstance(plan.document.task, Evaluating):
        sources = map(node.state.study, plan.document.sources)
        return {source.id.hex(): results.load(node, source).opening for source in sources}
    with refusing():
        return method.start()


def _begin(node: Node, plan: Plan, method: Algorithm[Any], round_: int, state: Arrays) -> Request:
    study, size = plan.study, method.size(round_)
    with staging(node, "round") as staged:
        request = plan.request(round_, size, parcels.put(staged, study, round_, size, state))
        with transaction(node.database):
            row = study.id, request.to_bytes(), time.time()
            node.database.execute("REPLACE INTO rounds VALUES (?, ?, ?)", row)
            staged.keep(seats.round_key(study.id, study.recipient_seat, round_))
    seats.release_rounds(node, study, study.recipient_seat, round_)
    return request


def _gather(node: Node, plan: Plan, request: Request) -> NDArray[np.int64]:
    answers = node.carrier(request.to_bytes(), plan.study.terms.roster)
    study = node.sync().study(plan.study.id)
    try:
        return secure_sum.total(node, study, request, answers.replies)
    except secure_sum.Lacking as lacking:
        why = dict.fromkeys(filter(None, [*answers.errors, *lacking.reasons.values()]))
        silent = [study.seats[seat] for seat in lacking.reasons]
        raise Missing(node, Need.REPLY, silent, " ".join(why)) from None


def _finish(node: Node, study: Study, result: Result) -> None:
    with staging(node, "round") as staged:
        row = results.keep(staged, study, result)
        with transaction(node.database):
            node.database.execute("INSERT INTO results VALUES (?, ?, ?)", row)
            staged.keep(study.id)
            node.vault.destroy(seats.secret_name(study, study.recipient_seat))
