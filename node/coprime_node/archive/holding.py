"""The daemon's part in the archive: register versions, take in shares, and let go of the rest."""

from collections.abc import Iterator
from functools import partial

from coprime_ledger.state import Dataset
from coprime_ledger.terms import Version
from coprime_node.archive.manifest import MAX_INDEX, MAX_MANIFEST, read_shares
from coprime_node.blocks.store import Cid
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.records import Record


class StagedVersion(Record):
    version: Version


def stage(node: Node, dataset: bytes, number: int, version: Version) -> None:
    """Record a version whose blocks are all in this node's store. The daemon does the rest."""
    with transaction(node.database):
        row = [dataset, number, StagedVersion(version=version).to_bytes()]
        node.database.execute("INSERT INTO versions VALUES (?, ?, ?, TRUE)", row)


def latest_version(node: Node, dataset: bytes) -> Dataset | None:
    """This node's newest version of its dataset, whether or not the ledger has it yet."""
    query = "SELECT number, record FROM versions WHERE dataset = ? ORDER BY number DESC"
    if row := node.database.execute(query, [dataset]).fetchone():
        return Dataset(dataset, row[0], node.me, _version(row[1]))
    return None


def own_shares(node: Node, dataset: Dataset) -> list[Cid]:
    holders = dataset.version.holders
    return read_shares(node, dataset)[holders.index(node.me)] if node.me in holders else []


def duties(node: Node) -> Iterator[Duty]:
    query = """SELECT id, handle, number, record, staged FROM versions JOIN datasets ON id = dataset
               ORDER BY number"""
    for id_, handle, number, record, staged in node.database.execute(query).fetchall():
        if (dataset := node.state.datasets.get((id_, number))) is None:
            register = partial(node.ledger.datasets.register, handle, number, _version(record))
            yield Duty(id_, "register the dataset", register)
        elif staged and not dataset.awaited:
            yield Duty(id_, "drop the other holders' shares", partial(_unstage, node, dataset))
    for dataset in node.state.datasets.values():
        if node.me in dataset.awaited and node.state.is_active(dataset.owner):
            yield Duty(dataset.id, "store its shares", partial(_hold, node, dataset))


def _hold(node: Node, dataset: Dataset) -> None:
    # Every holder keeps the lists and the manifest, so that they outlive the owner's store.
    version = dataset.version
    node.documents.pin(version.card)
    node.store.pin_blob(version.manifest, MAX_MANIFEST)
    for index in version.indexes:
        node.store.pin_blob(index, MAX_INDEX)
    node.store.pin(own_shares(node, dataset))
    node.ledger.datasets.give_receipt(dataset.id, dataset.number)


def _unstage(node: Node, dataset: Dataset) -> None:
    for holder, shares in zip(dataset.version.holders, read_shares(node, dataset), strict=True):
        if holder != node.me:
            for share in shares:
                node.store.remove(share)
    with transaction(node.database):
        query = "UPDATE versions SET staged = FALSE WHERE dataset = ? AND number = ?"
        node.database.execute(query, [dataset.id, dataset.number])


def _version(record: bytes) -> Version:
    return StagedVersion.from_bytes(record, "A dataset's record").version
