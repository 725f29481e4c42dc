"""Sealing: an owner turns a dataset's training rows into shares for three custodians."""

import os
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field, model_validator

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.state import State
from coprime_ledger.subjects import Dataset, Seal
from coprime_ledger.terms import CUSTODIANS, Address, Role, owned_id, short
from coprime_ml.spec import MAX_SLICES, FeatureSpec
from coprime_node.archive.manifest import MAX_FILES
from coprime_node.crypto import sharing
from coprime_node.crypto.cipher import new_key
from coprime_node.database import transaction
from coprime_node.node import Node, check_encoder
from coprime_node.parallel import Progress
from coprime_node.records import Bytes32, Record
from coprime_node.staging import staging
from coprime_node.studies.examples import Selection, Side, examples


class SealedRows(Record):
    """The document that a seal points to on the ledger."""

    spec: FeatureSpec
    rows: int = Field(gt=0, le=sharing.padded(MAX_FILES * MAX_SLICES))
    patients: int = Field(gt=0)
    """Both counts are rounded up."""
    blocks: tuple[Bytes32, ...]

    @property
    def width(self) -> int:
        return self.spec.dimension + len(self.spec.classes)

    @model_validator(mode="after")
    def _lists_every_block(self) -> Self:
        if len(self.blocks) != len(sharing.block_shapes(self.rows, self.width)):
            raise ValueError("The blocks do not match the number of rows.")
        return self


class OwnSeal(Record):
    """An owner's record of a seal, made before the ledger hears of it."""

    handle: bytes
    dataset: bytes
    number: int
    selection: Selection
    custodians: tuple[Address, ...]
    rows: bytes


def read_rows(node: Node, seal: Seal) -> SealedRows:
    return node.documents.get(seal.rows, SealedRows, f"The document of seal {short(seal.id)}")


def own_seals(node: Node) -> Iterator[tuple[bytes, OwnSeal]]:
    for id_, record in node.database.execute("SELECT id, record FROM seals").fetchall():
        yield id_, OwnSeal.from_bytes(record, "A seal's record")


def seat_custodians(state: State, accounts: Sequence[Address]) -> tuple[Address, ...]:
    """Put three custodians in one fixed order, so that the same three can always reuse a seal."""
    if len(set(accounts)) != CUSTODIANS or len(accounts) != CUSTODIANS:
        raise BadInput(f"There must be {CUSTODIANS} different custodians.")
    if unfit := [account for account in accounts if account not in state.voters]:
        raise Refused(f"Only active hospitals and trustees keep shares, not {state.names(unfit)}.")
    return tuple(account for account in state.members if account in accounts)


def seal(
    node: Node,
    dataset: Dataset,
    selection: Selection,
    custodians: tuple[Address, ...],
    progress: Progress,
) -> bytes:
    """Return the id of the seal with these terms, making it if there is none."""
    with staging(node, "seal") as staged:
        node.require_active(Role.HOSPITAL)
        if dataset.id in node.state.withdrawn:
            raise Refused(f"Dataset {short(dataset.id)} has been withdrawn.")
        if node.state.is_retired(dataset.id, dataset.number):
            raise Refused(f"An erasure has retired version {dataset.number}.", hint="Use the next.")
        terms = dataset.id, dataset.number, selection, custodians
        for id_, own in own_seals(node):
            same = (own.dataset, own.number, own.selection, own.custodians) == terms
            if same and not (id_ in node.state.seals and node.state.seals[id_].ended):
                return id_
        training = examples(node, dataset, selection, "train", progress)
        if not len(training):
            raise no_cohort(dataset, selection, "train")
        try:
            rows = training.rows()
        except ValueError as error:
            raise Refused(f"Dataset {short(dataset.id)} cannot be sealed. {error}") from error

        check_encoder()
        keys = [new_key() for _ in range(CUSTODIANS)]
        blocks = tuple(map(staged.put, sharing.seal(rows, keys)))
        patients = sharing.padded(len(set(training.patients)))
        document = SealedRows(
            spec=selection.spec, rows=sharing.padded(len(rows)), patients=patients, blocks=blocks
        )
        own = OwnSeal(
            handle=os.urandom(32),
            dataset=dataset.id,
            number=dataset.number,
            selection=selection,
            custodians=custodians,
            rows=staged.put_blob(node.documents.encrypt(document)),
        )
        id_ = owned_id(node.me, own.handle)
        with transaction(node.database):
            staged.keep(id_)
            node.vault["seal", id_] = b"".join(keys)
            node.database.execute("INSERT INTO seals VALUES (?, ?)", [id_, own.to_bytes()])
        return id_


def no_cohort(dataset: Dataset, selection: Selection, side: Side) -> Refused:
    kind = {"train": "training", "test": "held-out", "all": "usable"}[side]
    whose = ", of a patient with budget left" * bool(selection.left_out)
    return Refused(
        f"Dataset {short(dataset.id)} has no {kind} image in the classes "
        f"{', '.join(selection.spec.classes)}{whose}.",
        hint="Images may be held for review, or need their classes mapped with --map.",
    )
