import zlib
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from coprime import BadInput
from coprime_ledger.subjects import Offer
from coprime_ml.statistics import RING
from coprime_node.crypto import envelopes, sharing
from coprime_node.crypto.cipher import new_key
from coprime_node.crypto.masks import add_mask, add_zero_sum_mask
from coprime_node.crypto.tags import Tag


def member():
    signer = Ed25519PrivateKey.generate()
    return signer, envelopes.Signer("north", [signer.public_key().public_bytes_raw()])


def test_a_mask_is_aes_ctr_with_a_stream_for_each_channel_and_block():
    key, count = bytes(range(32)), 40_000
    mask = np.zeros((3, count), np.uint32)
    add_mask(mask, key, block=7)
    for channel, modulus in enumerate(RING.moduli):
        counter = bytes([channel, 0, 0, 0, 0, 0, 0, 7]) + bytes(8)
        stream = (
            Cipher(algorithms.AES(key), modes.CTR(counter)).encryptor().update(bytes(8 * count))
        )
        assert np.array_equal(mask[channel], np.frombuffer(stream, "<u8") % np.uint64(modulus))


def test_one_custodian_who_removes_every_mask_it_can_is_left_with_noise():
    keys, shape = [new_key() for _ in range(3)], (512, 100)
    (block,) = sharing.seal(np.zeros(shape, np.int16), keys)

    def unmasked(shares):
        residues = sharing.unpack(block, shape)
        for share in shares:
            add_mask(residues, keys[share])
        return sharing.pack(residues)

    for seat in range(3):
        assert len(zlib.compress(unmasked(sharing.shares_of(seat)))) >= len(block)
    assert unmasked(range(3)) == bytes(len(block))


def test_reply_masks_cancel_only_among_all_three_and_in_one_round():
    secrets = [new_key() for _ in range(3)]
    keys = {
        seat: X25519PrivateKey.from_private_bytes(s).public_key() for seat, s in enumerate(secrets)
    }

    def mask(seat, round_=b"one"):
        add_zero_sum_mask(zeros := np.zeros((3, 50), np.uint32), seat, secrets[seat], keys, round_)
        return zeros

    assert not RING.total(mask(0), mask(1), mask(2)).any()
    assert RING.to_signed(RING.total(mask(0), mask(1))).all()
    assert RING.to_signed(RING.total(mask(0), mask(1), mask(2, b"two"))).all()


def test_an_envelope_opens_only_from_its_sender_to_its_key_in_its_context():
    (signer, sender), (receiver_signer, receiver), secret = member(), member(), new_key()
    to = envelopes.offered_key(
        envelopes.offer(envelopes.public_half(secret), receiver_signer, b"x"), receiver, b"x"
    )
    envelope = envelopes.wrap(b"keys", to, signer, b"x")
    assert envelopes.unwrap(envelope, secret, sender, b"x") == b"keys"
    for wrong in [
        (envelope, new_key(), sender, b"x"),
        (envelope, secret, receiver, b"x"),
        (envelope, secret, sender, b"y"),
        (envelope[:-1], secret, sender, b"x"),
        (b"", secret, sender, b"x"),
    ]:
        with pytest.raises(BadInput, match="north"):
            envelopes.unwrap(*wrong)


def test_a_one_time_key_must_be_signed_for_this_use_and_be_a_real_key():
    signer, card = member()
    offer = envelopes.offer(envelopes.public_half(new_key()), signer, b"x")
    zero = Offer(bytes(32), signer.sign(Tag.OFFER.context(b"x", bytes(32))))
    for wrong, context in (offer, b"y"), (replace(offer, key=new_key()), b"x"), (zero, b"x"):
        with pytest.raises(BadInput, match="one-time key"):
            envelopes.offered_key(wrong, card, context)


def test_contexts_cannot_run_into_one_another():
    assert Tag.FILE.context(b"ab", b"c") != Tag.FILE.context(b"a", b"bc")
    assert len(Tag) == len(Tag.__members__)
