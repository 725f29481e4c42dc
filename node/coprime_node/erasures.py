"""The daemon's part in an erasure: the owner's notice and new versions, and each member's word."""

from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Erasure
from coprime_ledger.terms import owned_id
from coprime_node import backup
from coprime_node.access import fetching, granting
from coprime_node.archive import inbox
from coprime_node.archive.draft import redraft
from coprime_node.archive.erasing import OwnErasure, own_erasures
from coprime_node.archive.holding import latest_version, staged_key
from coprime_node.archive.manifest import retire_manifest_keys, retired_manifest_keys
from coprime_node.node import Duty, Node
from coprime_node.parallel import silent
from coprime_node.studies import custody, sealing, seats


def duties(node: Node) -> Iterator[Duty]:
    state = node.state
    for patient, own in own_erasures(node).items():
        if (id_ := owned_id(node.me, own.handle)) not in state.erasures:
            # After a restore, a version that never reached the ledger is gone.
            retired = {
                latest.id: min(presence.latest, latest.number)
                for presence in own.datasets
                if (latest := latest_version(node, presence.dataset))
            }
            if all(version in state.datasets for version in retired.items()):
                yield Duty(id_, "give notice of an erasure", partial(_notice, node, own, retired))
        elif own.reseal and _is_rewritten(node, state.erasures[id_]):
            yield Duty(id_, "seal the rows afresh", partial(_reseal, node, patient, own))
    for id_, last in state.retired.items():
        if state.dataset(id_).owner == node.me and (latest := latest_version(node, id_)):
            if latest.number <= last:
                yield Duty(id_, "rewrite the dataset", partial(redraft, node, id_))
            elif retired_manifest_keys(node, id_):
                yield Duty(id_, "destroy old keys", partial(retire_manifest_keys, node, id_))
    for erasure in state.erasures.values():
        if node.me in erasure.awaited and not _remains(node, erasure):
            send = partial(node.ledger.datasets.acknowledge_erasure, erasure.id)
            yield Duty(erasure.id, "acknowledge an erasure", send)


def _notice(node: Node, own: OwnErasure, retired: dict[bytes, int]) -> None:
    # The command may have been killed before it deleted the inbox's files.
    inbox.remove(node, ())
    node.ledger.datasets.notice_erasure(own.handle, retired)


def _reseal(node: Node, patient: str, own: OwnErasure) -> None:
    for terms in own.reseal:
        # With a custodian suspended, the dataset withdrawn or no row left, there is nothing to do.
        if set(terms.custodians) <= set(node.state.voters):
            try:
                dataset = node.state.dataset(terms.dataset)
                sealing.seal(node, dataset, terms.selection, terms.custodians, silent)
            except Refused:
                continue
    own.model_copy(update={"reseal": ()}).store(node, patient)


def _is_rewritten(node: Node, erasure: Erasure) -> bool:
    state = node.state
    return not any(state.is_retired(id_, state.latest[id_]) for id_ in erasure.retired)


def _remains(node: Node, erasure: Erasure) -> bool:
    """Whether this node still has any share, row or key of the versions that were retired."""
    state, claimed = node.state, node.claims.subjects()
    for id_, last in erasure.retired.items():
        versions = [state.datasets[id_, number] for number in range(1, last + 1)]
        if any(
            key in claimed for v in versions for key in (v.key, staged_key(v))
        ) or retired_manifest_keys(node, id_):
            return True
    if erasure.owner == node.me:
        unsealed = any(own.reseal for own in own_erasures(node).values())
        if unsealed or not _is_rewritten(node, erasure):
            return True
    deletions = (
        custody.deletions,
        seats.deletions,
        granting.deletions,
        fetching.deletions,
        backup.duties,
    )
    return any(True for source in deletions for _ in source(node))
