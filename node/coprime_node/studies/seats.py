"""Taking a seat in a study: keep its document, offer a one-time key, and then destroy that key."""

from collections.abc import Iterator
from functools import partial

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from coprime_ledger.subjects import Study
from coprime_node.crypto import envelopes
from coprime_node.crypto.tags import Tag
from coprime_node.node import Duty, Node
from coprime_node.vault import ONE_TIME, Name


def secret_name(study: Study, seat: int) -> Name:
    return ONE_TIME, study.id, seat


def public_key(node: Node, study: Study, seat: int) -> X25519PublicKey:
    member = node.signer_of(study.seats[seat])
    return envelopes.offered_key(study.offers[seat], member, Tag.SEAT.context(study.id, seat))


def duties(node: Node) -> Iterator[Duty]:
    claimed = node.claims.subjects()
    for study in node.state.studies.values():
        # A researcher's laptop is often off by the time that a steward reads its proposal.
        involved = study.status == "open" and node.me in (*study.seats, *study.owners)
        if involved and not claimed.get(document := study.terms.document):
            yield Duty(study.id, "keep the study's document", partial(node.documents.pin, document))
        for seat in (seat for seat, member in enumerate(study.seats) if member == node.me):
            if study.status != "open":
                if (name := secret_name(study, seat)) in node.vault:
                    yield Duty(study.id, "destroy its key", partial(node.vault.destroy, name))
            elif not study.unapproved and seat not in study.offers:
                yield Duty(study.id, "offer its key", partial(_offer, node, study, seat))


def _offer(node: Node, study: Study, seat: int) -> None:
    offer = node.offer(secret_name(study, seat), Tag.SEAT.context(study.id, seat))
    node.ledger.studies.offer_key(study.id, seat, offer)
