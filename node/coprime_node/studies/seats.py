"""Taking a seat in a study: keep its document, offer a one-time key, and clear up afterwards."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from coprime_ledger.subjects import Study
from coprime_node.crypto import envelopes
from coprime_node.crypto.tags import Tag
from coprime_node.node import Duty, Node
from coprime_node.vault import ONE_TIME, Name

WORKBENCHES: dict[tuple[Path, bytes], dict[str, Any]] = {}
"""What a home keeps in memory between a study's rounds. Its loop and its socket share this."""

T = TypeVar("T")


def kept(node: Node, study: Study, name: str, make: Callable[[], T]) -> T:
    bench = WORKBENCHES.setdefault((node.home.path, study.id), {})
    if name not in bench:
        bench[name] = make()
    return cast(T, bench[name])


def secret_name(study: Study, seat: int) -> Name:
    return ONE_TIME, study.id, seat


def public_key(node: Node, study: Study, seat: int) -> X25519PublicKey:
    member = node.signer_of(study.seats[seat])
    return envelopes.offered_key(study.offers[seat], member, Tag.SEAT.context(study.id, seat))


def shared_key(node: Node, study: Study, own: int, other: int, context: bytes) -> bytes:
    """A key that only these two seats can derive, so what it opens came from the other one."""
    secret = node.vault[secret_name(study, own)]
    return envelopes.agree(secret, public_key(node, study, other), context)


def round_key(study: bytes, seat: int, round_: int) -> bytes:
    """Claims the blocks that a seat has made for a round."""
    return study + seat.to_bytes(1) + round_.to_bytes(2)


def release_rounds(node: Node, study: Study, seat: int, before: int = 1 << 16) -> None:
    first, end = round_key(study.id, seat, 0), round_key(study.id, seat, before - 1)
    for key in [key for key in node.claims.subjects() if first <= key <= end]:
        node.claims.release(key)


def duties(node: Node) -> Iterator[Duty]:
    claimed = node.claims.subjects()
    for study in node.state.open_studies.values():
        # A researcher's laptop is often off by the time that a steward reads its proposal.
        involved = node.me in (*study.seats, *study.owners)
        if involved and not claimed.get(document := study.terms.document):
            yield Duty(study.id, "keep the study's document", partial(node.documents.pin, document))
        for seat, member in enumerate(study.seats):
            if member == node.me and not study.unapproved and seat not in study.offers:
                yield Duty(study.id, "offer its key", partial(_offer, node, study, seat))


def deletions(node: Node) -> Iterator[Duty]:
    """Once a study has ended, nothing of its rounds is kept."""
    used = {
        key[:32] for key in node.claims.subjects() if len(key) == len(round_key(key[:32], 0, 0))
    }
    used |= {bytes.fromhex(name.split("/")[1]) for name in node.vault.names(ONE_TIME)}
    used |= {study for home, study in list(WORKBENCHES) if home == node.home.path}
    for id_ in used & node.state.studies.keys() - node.state.open_studies.keys():
        yield Duty(id_, "clear up after the study", partial(_clear, node, node.state.studies[id_]))


def _clear(node: Node, study: Study) -> None:
    WORKBENCHES.pop((node.home.path, study.id), None)
    for seat in (seat for seat, member in enumerate(study.seats) if member == node.me):
        release_rounds(node, study, seat)
        node.vault.destroy(secret_name(study, seat))


def _offer(node: Node, study: Study, seat: int) -> None:
    offer = node.offer(secret_name(study, seat), Tag.SEAT.context(study.id, seat))
    node.ledger.studies.offer_key(study.id, seat, offer)
