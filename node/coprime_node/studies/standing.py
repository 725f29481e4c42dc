"""Standing approvals: an owner gives one in advance, and a recipient's daemon uses it."""

import os
import time
from collections.abc import Iterator, Sequence
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Dataset, Standing, Study
from coprime_ledger.terms import Address, Allowance, owned_id
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.parallel import Progress
from coprime_node.records import Record
from coprime_node.signoff import Signoff
from coprime_node.studies import budget, sealing
from coprime_node.studies.examples import Selection
from coprime_node.studies.plan import Plan


class OwnStanding(Record):
    handle: bytes
    allowance: Allowance


def give(
    node: Node,
    datasets: Sequence[Dataset],
    selection: Selection,
    custodians: tuple[Address, ...],
    allowance: Allowance,
    signoff: Signoff,
    progress: Progress,
) -> bytes:
    """Seal the datasets and charge the whole reserve. This completes `allowance`."""
    patients = budget.cohort_of(node, datasets, selection)
    budget.require_allowed(node, allowance.reserve, patients)
    seals = tuple(
        sealing.seal(node, dataset, selection, custodians, progress) for dataset in datasets
    )
    id_ = owned_id(node.me, handle := os.urandom(32))
    with transaction(node.database):
        budget.charge(node, id_, allowance.reserve, patients)
        commitment = signoff.store(node, id_, patients)
        allowance = allowance._replace(seals=seals, commitment=commitment)
        own = OwnStanding(handle=handle, allowance=allowance)
        node.database.execute("INSERT INTO standings VALUES (?, ?)", [id_, own.to_bytes()])
    return id_


def duties(node: Node) -> Iterator[Duty]:
    state = node.state
    for id_, record in node.database.execute("SELECT * FROM standings").fetchall():
        if id_ not in state.standings:
            own = OwnStanding.from_bytes(record, "A standing approval's record")
            seals = [state.seals.get(seal) for seal in own.allowance.seals]
            if all(seal and not seal.ended for seal in seals):
                send = partial(node.ledger.studies.give_standing, own.handle, own.allowance)
                yield Duty(id_, "give the standing approval", send)
    for study in state.open_studies.values():
        if study.recipient == node.me:
            for owner in dict.fromkeys(study.unapproved):
                if usable := [s for s in _covering(node, study) if s.owner == owner]:
                    action = f"use the standing approval of {state.names([owner])}"
                    yield Duty(study.id, action, partial(_use, node, study, usable))


def _covering(node: Node, study: Study) -> list[Standing]:
    standings = node.state.standings.values()
    return [
        s for s in standings if time.time() < s.allowance.expiry and node.state.covered(s, study)
    ]


def _use(node: Node, study: Study, standings: list[Standing]) -> None:
    """The contract cannot see a feature spec. Using a seal with another would waste the reserve."""
    spec = Plan.read(node, study).document.spec
    for standing in standings:
        if sealing.read_rows(node, node.state.seals[standing.allowance.seals[0]]).spec == spec:
            node.ledger.studies.use_standing(study.id, standing.id)
            return
    raise Refused(
        "It is for other features or classes than the study's.",
        hint="See `coprime study standing list`, or wait for the owner to approve.",
    )
