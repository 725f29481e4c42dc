"""A custodian's term of a blind study, computed on its shares."""

from collections.abc import Iterator

from coprime_ml.privacy import noise
from coprime_ml.statistics import RING, custodian_term
from coprime_node.crypto import sharing
from coprime_node.node import Node
from coprime_node.studies.custody import held_keys
from coprime_node.studies.plan import Plan
from coprime_node.studies.sealing import read_rows
from coprime_rns import Residues


def noised_term(node: Node, plan: Plan, seat: int) -> Residues:
    term = custodian_term(plan.layout, _shares(node, plan, seat))
    if not plan.party_noise:
        return term
    return RING.total(term, RING.from_signed(noise(plan.layout.size, plan.party_noise)))


def _shares(node: Node, plan: Plan, seat: int) -> Iterator[tuple[Residues, Residues]]:
    for seal in (node.state.seals[seal_id] for seal_id in plan.study.seals.values()):
        sealed = read_rows(node, seal)
        blocks = map(node.store.get, sealed.blocks)
        yield from sharing.shares(seat, held_keys(node, seal), sealed.rows, sealed.width, blocks)
