"""Getting a seal's keys to its custodians: they offer, the owner delivers, they accept."""

from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import BadInput
from coprime_ledger.subjects import Seal
from coprime_ledger.terms import Address
from coprime_node.blocks.store import cid_of
from coprime_node.crypto import envelopes, sharing
from coprime_node.crypto.tags import KEY_BYTES, Tag
from coprime_node.database import transaction
from coprime_node.documents import MAX_DOCUMENT
from coprime_node.node import Duty, Node
from coprime_node.studies.sealing import OwnSeal, own_seals, read_rows
from coprime_node.vault import ONE_TIME

SECRETS = "seal", "custody", ONE_TIME
ENVELOPES = b"envelopes"


def duties(node: Node) -> Iterator[Duty]:
    for id_, own in own_seals(node):
        if _has_ended(node, id_, own):
            continue
        if (seal := node.state.seals.get(id_)) is None:
            terms = own.handle, own.dataset, own.number, own.rows, own.custodians
            yield Duty(
                id_, "register the seal", partial(node.ledger.datasets.register_seal, *terms)
            )
        elif not seal.envelopes and len(seal.offers) == len(seal.custodians):
            yield Duty(id_, "deliver the seal's keys", partial(_deliver, node, seal))
        elif not seal.awaited and ("seal", id_) in node.vault:
            yield Duty(id_, "destroy its copy of the keys", partial(_let_go, node, seal))
    claimed = node.claims.subjects()
    for seal in node.state.seals.values():
        if seal.ended or node.me not in seal.custodians:
            continue
        if node.me not in seal.offers:
            yield Duty(seal.id, "offer custody", partial(_offer, node, seal))
        elif not any((name, seal.id) in node.vault for name in ("custody", ONE_TIME)):
            lose = partial(node.ledger.datasets.lose_custody, seal.id)
            yield Duty(seal.id, "say that its keys are lost", lose)
        elif seal.envelopes and node.me in seal.awaited:
            yield Duty(seal.id, "take custody", partial(_accept, node, seal))
        elif node.me in seal.accepted and not claimed.get(seal.id):
            yield Duty(seal.id, "keep the sealed rows", partial(_hold_rows, node, seal))


def deletions(node: Node) -> Iterator[Duty]:
    ended = {id_ for id_, own in own_seals(node) if _has_ended(node, id_, own)}
    claimed = node.claims.subjects()
    for id_, seal in node.state.seals.items():
        involved = seal.ended and node.me in (seal.owner, *seal.custodians)
        if involved and (id_ in claimed or any((name, id_) in node.vault for name in SECRETS)):
            ended.add(id_)
    for id_ in ended:
        yield Duty(id_, "delete the sealed rows and their keys", partial(_delete, node, id_))


def held_keys(node: Node, seal: Seal) -> list[bytes]:
    """The keys of this custodian's two shares."""
    return _split(node.vault["custody", seal.id])


def _offer(node: Node, seal: Seal) -> None:
    offer = node.offer((ONE_TIME, seal.id), _context(seal, node.me))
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
    node.claims.add(seal.id + ENVELOPES, map(cid_of, delivered))
    node.ledger.datasets.deliver_keys(seal.id, list(map(node.store.put, delivered)))


def _accept(node: Node, seal: Seal) -> None:
    seat = seal.custodians.index(node.me)
    _hold_rows(node, seal)
    if ("custody", seal.id) not in node.vault:
        envelope, owner = node.store.get(seal.envelopes[seat]), node.signer_of(seal.owner)
        secret = node.vault[ONE_TIME, seal.id]
        keys = envelopes.unwrap(envelope, secret, owner, _context(seal, node.me))
        if len(keys) != 2 * KEY_BYTES:
            raise BadInput(f"The envelope from {owner.name} does not hold two keys.")
        with transaction(node.database):
            node.vault["custody", seal.id] = keys
            node.vault.destroy((ONE_TIME, seal.id))
    node.ledger.datasets.accept_custody(seal.id)


def _hold_rows(node: Node, seal: Seal) -> None:
    node.claims.hold_blob(seal.id, seal.rows, MAX_DOCUMENT)
    rows = read_rows(node, seal)
    if sharing.needs_blocks(seal.custodians.index(node.me)):
        node.claims.hold(seal.id, rows.blocks)
    node.claims.mark_whole(seal.id)


def _let_go(node: Node, seal: Seal) -> None:
    node.claims.release(seal.id + ENVELOPES)
    node.vault.destroy(("seal", seal.id))


def _has_ended(node: Node, id_: bytes, own: OwnSeal) -> bool:
    state = node.state
    lost = id_ in state.seals and bool(state.seals[id_].ended)
    return lost or own.dataset in state.withdrawn or state.is_retired(own.dataset, own.number)


def _delete(node: Node, seal: bytes) -> None:
    for subject in seal + ENVELOPES, seal:
        node.claims.release(subject)
    with transaction(node.database):
        for name in SECRETS:
            node.vault.destroy((name, seal))
        node.database.execute("DELETE FROM seals WHERE id = ?", [seal])


def _context(seal: Seal, custodian: Address) -> bytes:
    return Tag.CUSTODY.context(seal.id, seal.rows, custodian)


def _split(keys: bytes) -> list[bytes]:
    return [keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)]
