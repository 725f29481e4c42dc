"""A federated round's input: the recipient's state, encrypted for the roster, in the block store.

It is the recipient's checkpoint too. Flower carries only its CID, so its size is no limit.
"""

import safetensors.numpy

from coprime_ledger.errors import BadInput
from coprime_ledger.subjects import Study
from coprime_ml.rounds import Arrays
from coprime_node.blocks.store import MAX_BLOCK, Cid
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import KEY_BYTES, Tag
from coprime_node.node import Node
from coprime_node.staging import Staging
from coprime_node.studies import seats
from coprime_node.studies.plan import Request

MAX_PARCEL = 2048 * MAX_BLOCK
WRAPPED_BYTES = cipher.NONCE_BYTES + KEY_BYTES + cipher.TAG_BYTES


def put(staged: Staging, study: Study, round_: int, size: int, state: Arrays) -> Cid:
    """It begins with its key, wrapped for each seat in turn."""
    node, key = staged.node, cipher.new_key()
    context = Tag.PARCEL.context(study.id, round_, size)
    wrapped = [
        cipher.encrypt(
            seats.shared_key(node, study, study.recipient_seat, seat, context), key, context
        )
        for seat in range(len(study.seats))
    ]
    ciphertext = cipher.encrypt(key, safetensors.numpy.save(state), context)
    return staged.put_blob(b"".join([*wrapped, ciphertext]))


def get(node: Node, study: Study, seat: int, request: Request) -> tuple[Arrays, bytes]:
    """Return the state and its key.

    One ciphertext can be made to open under two keys, so masks must depend on the key as well.
    """
    what = f"The input of round {request.round}"
    context = Tag.PARCEL.context(study.id, request.round, request.size)
    parcel = memoryview(node.store.get_blob(request.parcel, MAX_PARCEL))
    wrapped = parcel[seat * WRAPPED_BYTES :][:WRAPPED_BYTES]
    shared = seats.shared_key(node, study, seat, study.recipient_seat, context)
    key = cipher.decrypt(shared, wrapped, context, what)
    plaintext = cipher.decrypt(key, parcel[len(study.seats) * WRAPPED_BYTES :], context, what)
    return arrays_of(plaintext, what), key


def arrays_of(data: bytes, what: str) -> Arrays:
    try:
        return safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{what} is not a safetensors file of plain arrays: {error}") from None
