"""The daemon's part in the archive: register versions, keep shares whole, let go of the rest."""

from collections.abc import Iterator, Sequence
from functools import partial

from coprime_ledger.errors import Unavailable
from coprime_ledger.state import State
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import Version
from coprime_node.archive.manifest import MAX_INDEX, MAX_MANIFEST, read_shares, segment_reader
from coprime_node.blocks.store import Cid
from coprime_node.documents import MAX_DOCUMENT
from coprime_node.node import Duty, Node
from coprime_node.records import Record


class StagedVersion(Record):
    version: Version


def stage(node: Node, dataset: Dataset) -> None:
    """Record a version of this node's, in the caller's transaction. The daemon does the rest."""
    row = dataset.id, dataset.number, StagedVersion(version=dataset.version).to_bytes()
    node.database.execute("INSERT INTO versions VALUES (?, ?, ?)", row)


def staged_key(dataset: Dataset) -> bytes:
    """Claims every holder's new shares, at the owner, until those holders have them."""
    return dataset.key + b"staged"


def own_versions(node: Node, dataset: bytes) -> list[Dataset]:
    """This node's versions of its dataset, oldest first, whether or not the ledger has them yet."""
    query = "SELECT number, record FROM versions WHERE dataset = ? ORDER BY number"
    return [
        node.state.datasets.get((dataset, number))
        or Dataset(dataset, number, node.me, _version(record))
        for number, record in node.database.execute(query, [dataset]).fetchall()
    ]


def latest_version(node: Node, dataset: bytes) -> Dataset | None:
    return next(reversed(own_versions(node, dataset)), None)


def own_shares(node: Node, dataset: Dataset) -> list[Cid]:
    holders = dataset.version.holders
    return read_shares(node, dataset)[holders.index(node.me)] if node.me in holders else []


def duties(node: Node) -> Iterator[Duty]:
    state, claimed = node.state, node.claims.subjects()
    query = """SELECT id, handle, number, record FROM versions JOIN datasets ON id = dataset
               ORDER BY number"""
    for id_, handle, number, record in node.database.execute(query).fetchall():
        if (id_, number) not in state.datasets:
            register = partial(node.ledger.datasets.register, handle, number, _version(record))
            yield Duty(id_, "register the dataset", register)
    for dataset in state.datasets.values():
        holds = node.me in dataset.version.holders
        if holds and not state.is_retired(dataset.id, dataset.number):
            due = node.me in dataset.owed or not claimed.get(dataset.key)
            if due and (dataset.was_stored or state.is_active(dataset.owner)):
                yield Duty(dataset.id, "store its shares", partial(_hold, node, dataset))


def releases(node: Node) -> Iterator[Duty]:
    state, claimed = node.state, node.claims.subjects()
    for dataset in state.datasets.values():
        if dataset.key not in claimed and staged_key(dataset) not in claimed:
            continue
        superseded = state.is_retired(dataset.id, dataset.number) and _has_successor(state, dataset)
        replaced = node.me not in dataset.version.holders and not dataset.owed
        spent = {
            dataset.key: superseded or replaced,
            staged_key(dataset): superseded or not dataset.owed,
        }
        for key in (key for key in spent if spent[key] and key in claimed):
            # The blocks that a later version reuses must be claimed for it first.
            latest = state.dataset(dataset.id)
            if not (superseded and node.me in latest.owed and state.is_active(node.me)):
                yield Duty(dataset.id, "delete spent shares", partial(node.claims.release, key))


def _has_successor(state: State, dataset: Dataset) -> bool:
    """Whether a version that is not retired can be restored without the owner's copy."""
    live = range(state.retired[dataset.id] + 1, state.latest[dataset.id] + 1)
    return any(state.margin(state.datasets[dataset.id, number]) >= 0 for number in live)


def _hold(node: Node, dataset: Dataset) -> None:
    version, key = dataset.version, dataset.key
    if node.me in dataset.owed and dataset.was_stored:
        node.claims.drop_damaged(node.claims.of(key))
    # Every holder keeps the lists and the manifest, so that they outlive the owner's store.
    node.claims.hold_blob(key, version.card, MAX_DOCUMENT)
    node.claims.hold_blob(key, version.manifest, MAX_MANIFEST)
    for index in version.indexes:
        node.claims.hold_blob(key, index, MAX_INDEX)
    reader, seat = segment_reader(node, dataset), version.holders.index(node.me)
    node.claims.claim(key, shares := reader.shares[seat])
    # Once a holder has given its receipt nobody else keeps its shares, and asking costs a time-out.
    if not (node.me in dataset.owed and _fetched(node, shares)):
        lost = [number for number, share in enumerate(shares) if not node.store.has(share)]
        for rebuilt in reader.rebuild(seat, lost):
            node.store.put(rebuilt)
    node.claims.mark_whole(key)
    if node.me in dataset.owed:
        node.ledger.datasets.give_receipt(dataset.id, dataset.number)


def _fetched(node: Node, shares: Sequence[Cid]) -> bool:
    try:
        node.store.pin(shares)
    except Unavailable:
        return False
    return True


def _version(record: bytes) -> Version:
    return StagedVersion.from_bytes(record, "A dataset's record").version
