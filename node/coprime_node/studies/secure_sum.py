"""Replies that mean something only in their sum: masked, encrypted to the recipient, and signed.

A reply is worked through a block at a time, so each stays in the cache, and all cores take part.
Its blocks go into the block store, and Flower carries the envelope that lists them.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from coprime_ledger.errors import BadInput, CoprimeError
from coprime_ledger.subjects import Study
from coprime_ml.statistics import RING
from coprime_node.blocks.store import CID_BYTES, MAX_BLOCK, Cid, split_cids
from coprime_node.crypto import cipher, envelopes, sharing
from coprime_node.crypto.masks import zero_sum_mask
from coprime_node.crypto.tags import Tag
from coprime_node.node import Node
from coprime_node.parallel import in_threads
from coprime_node.staging import Staging
from coprime_node.studies import seats
from coprime_node.studies.plan import Request
from coprime_rns import Residues

VALUES_PER_BLOCK = 8 * (MAX_BLOCK - 64) // sharing.BITS_PER_VALUE

Term = Callable[[slice], Residues]
"""Gives a part of a reply, as residues that may be changed."""


class Lacking(Exception):
    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons
        """For each seat whose reply cannot be used, why. Empty if none came."""


def send(
    staged: Staging, study: Study, seat: int, request: Request, bond: bytes, term: Term
) -> bytes:
    """Return the envelope. Masks cancel only among seats that had the same request and `bond`."""
    node, context = staged.node, Tag.REPLY.context(request.inputs, seat)
    keys = {other: seats.public_key(node, study, other) for other in range(study.recipient_seat)}
    secret = node.vault[seats.secret_name(study, seat)]
    mask = zero_sum_mask(seat, secret, keys, request.inputs + bond)
    key = seats.shared_key(node, study, seat, study.recipient_seat, context)

    def block(numbered: tuple[int, slice]) -> Cid:
        number, span = numbered
        mask(residues := np.ascontiguousarray(term(span)), number)
        return staged.put(cipher.encrypt(key, sharing.pack(residues), context + number.to_bytes(4)))

    blocks = b"".join(in_threads(block, enumerate(_spans(request.size))))
    to = seats.public_key(node, study, study.recipient_seat)
    return seat.to_bytes(1) + envelopes.wrap(blocks, to, node.identity.signer, context)


def total(
    node: Node, study: Study, request: Request, replies: Iterable[bytes]
) -> NDArray[np.int64]:
    """The sum of every seat's reply. It is never a sum of fewer."""
    spans, lists, keys, reasons = _spans(request.size), {}, {}, {}
    secret = node.vault[seats.secret_name(study, study.recipient_seat)]
    contexts = [Tag.REPLY.context(request.inputs, seat) for seat in range(study.recipient_seat)]
    for reply in replies:
        if not reply or (seat := reply[0]) >= study.recipient_seat:
            continue
        try:
            sender = node.signer_of(study.seats[seat])
            blocks = envelopes.unwrap(reply[1:], secret, sender, contexts[seat])
            recorded = (
                request.round > 1 or study.replies.get(seat) == hashlib.sha256(reply).digest()
            )
            if not recorded or len(blocks) != CID_BYTES * len(spans):
                raise BadInput(f"The reply from {sender.name} is not the one that was due.")
            keys[seat] = seats.shared_key(node, study, study.recipient_seat, seat, contexts[seat])
            lists[seat] = split_cids(blocks)
        except BadInput as error:
            reasons[seat] = str(error)
    if silent := [seat for seat in range(study.recipient_seat) if seat not in lists]:
        raise Lacking({seat: reasons.get(seat, "") for seat in silent})

    def term(seat: int, number: int, span: slice) -> Residues:
        try:
            block = node.store.get(lists[seat][number])
            context = contexts[seat] + number.to_bytes(4)
            packed = cipher.decrypt(keys[seat], block, context, "A block of its reply")
            return sharing.unpack(packed, (span.stop - span.start,))
        except CoprimeError as error:
            raise Lacking({seat: str(error)}) from None

    def add(numbered: tuple[int, slice]) -> None:
        opened[numbered[1]] = RING.to_signed(RING.total(*(term(seat, *numbered) for seat in lists)))

    opened = np.empty(request.size, np.int64)
    list(in_threads(add, enumerate(spans)))
    return opened


def _spans(size: int) -> Sequence[slice]:
    return [slice(at, min(at + VALUES_PER_BLOCK, size)) for at in range(0, size, VALUES_PER_BLOCK)]
