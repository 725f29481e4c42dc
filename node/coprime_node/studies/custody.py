"""Getting a seal's keys to its custodians: they offer, the owner delivers, they accept."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from coprime_ledger.errors import BadInput
from coprime_ledger.state import Seal
from coprime_ledger.terms import Address
from coprime_node.blocks.store import Cid
from coprime_node.crypto import envelopes, sharing
from coprime_node.crypto.tags import KEY_BYTES, Tag
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.studies.sealing import SealedRows, own_seals, read_rows


def duties(node: Node) -> Iterator[Duty]:
    for id_, own in own_seals(node):
        if own.dataset in node.state.withdrawn:
            yield Duty(id_, "delete the sealed rows", partial(_delete, node, id_, own.rows))
        elif (seal := node.state.seals.get(id_)) is None:
            terms = own.handle, own.dataset, own.number, own.rows, own.custodians
            yield Duty(
                id_, "register the seal", partial(node.ledger.datasets.register_seal, *terms)
            )
        elif not seal.envelopes and len(seal.offers) == len(seal.custodians):
            yield Duty(id_, "deliver the seal's keys", partial(_deliver, node, seal))
        elif not seal.awaited and ("seal", id_) in node.vault:
            yield Duty(id_, "destroy its copy of the keys", partial(_let_go, node, seal))
    for seal in node.state.seals.values():
        if seal.dataset in node.state.withdrawn:
            if any((name, seal.id) in node.vault for name in ("custody", "one-time")):
                yield Duty(seal.id, "end its custody", partial(_delete, node, seal.id, seal.rows))
        elif node.me in seal.custodians and node.me not in seal.offers:
            yield Duty(seal.id, "offer custody", partial(_offer, node, seal))
        elif seal.envelopes and node.me in seal.awaited:
            yield Duty(seal.id, "take custody", partial(_accept, node, seal))


def held_keys(node: Node, seal: Seal) -> list[bytes]:
    """The keys of this custodian's two shares."""
    return _split(node.vault["custody", seal.id])


def _offer(node: Node, seal: Seal) -> None:
    offer = node.offer(("one-time", seal.id), _context(seal, node.me))
    node.ledger.datasets.offer_key(seal.id, offer)


def _deliver(node: Node, seal: Seal) -> None:
    if ("seal", seal.id) not in node.vault:
        # The custodians all have their keys, and a reorganisation lost only the record of that.
        node.ledger.datasets.deliver_keys(seal.id, [bytes(32)] * len(seal.custodians))
        return
    keys, delivered = _split(node.vault["seal", seal.id]), []
    for seat, custodian in enumerate(seal.custodians):
        context = _context(seal, custodian)
        to = envelopes.offered_key(seal.offers[custodian], node.signer_of(custodian), context)
        payload = b"".join(keys[share] for share in sharing.shares_of(seat))
        delivered.append(envelopes.wrap(payload, to, node.identity.signer, context))
    node.ledger.datasets.deliver_keys(seal.id, list(map(node.store.put, delivered)))


def _accept(node: Node, seal: Seal) -> None:
    seat = seal.custodians.index(node.me)
    node.documents.pin(seal.rows)
    rows = read_rows(node, seal)
    if sharing.needs_blocks(seat):
        node.store.pin(rows.blocks)
    if ("custody", seal.id) not in node.vault:
        envelope, owner = node.store.get(seal.envelopes[seat]), node.signer_of(seal.owner)
        secret = node.vault["one-time", seal.id]
        keys = envelopes.unwrap(envelope, secret, owner, _context(seal, node.me))
        if len(keys) != 2 * KEY_BYTES:
            raise BadInput(f"The envelope from {owner.name} does not hold two keys.")
        with transaction(node.database):
            node.vault["custody", seal.id] = keys
            node.vault.destroy(("one-time", seal.id))
    node.ledger.datasets.accept_custody(seal.id)


def _let_go(node: Node, seal: Seal) -> None:
    for envelope in seal.envelopes:
        node.store.remove(envelope)
    node.vault.destroy(("seal", seal.id))


def _delete(node: Node, seal: bytes, rows: Cid) -> None:
    if node.store.has(rows):
        with suppress(BadInput):
            for block in node.documents.get(rows, SealedRows, "A seal's document").blocks:
                node.store.remove(block)
        node.store.remove(rows)
    with transaction(node.database):
        for name in "seal", "custody", "one-time":
            node.vault.destroy((name, seal))
        node.database.execute("DELETE FROM seals WHERE id = ?", [seal])


def _context(seal: Seal, custodian: Address) -> bytes:
    return Tag.CUSTODY.context(seal.id, seal.rows, custodian)


def _split(keys: bytes) -> list[bytes]:
    return [keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)]
