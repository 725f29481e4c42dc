"""Every hash, derived key and signature has its own versioned tag. This is the whole list."""

import hashlib
from enum import StrEnum

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

KEY_BYTES = 32

Part = bytes | str | int


class Tag(StrEnum):
    SECRET = "coprime/secret/1"
    SOURCE = "coprime/source/1"
    PSEUDONYM = "coprime/pseudonym/1"
    UID = "coprime/uid/1"
    DATE_SHIFT = "coprime/date-shift/1"
    LABEL_KEY = "coprime/label-key/1"
    INBOX = "coprime/inbox/1"
    SPLIT = "coprime/split/1"
    FILE_ID = "coprime/file-id/1"
    FILE = "coprime/file/1"
    FEATURES = "coprime/features/1"
    MANIFEST = "coprime/manifest/1"
    HOLDER_RANK = "coprime/holder-rank/1"
    DOCUMENT = "coprime/document/1"
    OFFER = "coprime/offer/1"
    ENVELOPE = "coprime/envelope/1"
    CUSTODY = "coprime/custody/1"
    SEAT = "coprime/seat/1"
    CONTRIBUTION = "coprime/contribution/1"
    ROUND = "coprime/round/1"
    PAIR_MASK = "coprime/pair-mask/1"
    REPLY = "coprime/reply/1"
    MODEL = "coprime/model/1"
    SIGNOFF = "coprime/signoff/1"
    MANIFEST_RATCHET = "coprime/manifest-ratchet/1"
    COHORT_SALT = "coprime/cohort-salt/1"
    COHORT_LEAF = "coprime/cohort-leaf/1"
    COHORT_NODE = "coprime/cohort-node/1"
    PARCEL = "coprime/parcel/1"
    RESULT = "coprime/result/1"
    LOT = "coprime/lot/1"
    RELEASE = "coprime/release/1"
    ERASURE = "coprime/erasure/1"
    BACKUP = "coprime/backup/1"
    CHECKPOINT = "coprime/checkpoint/1"
    PATIENT_REPORT = "coprime/patient-report/1"
    HUB_CALL = "coprime/hub-call/1"

    def context(self, *parts: Part) -> bytes:
        """Join the tag and the parts so that no other list of parts gives the same bytes."""
        encoded = (
            part if isinstance(part, bytes) else str(part).encode() for part in (self, *parts)
        )
        return b"".join(len(part).to_bytes(8) + part for part in encoded)

    def hash(self, *parts: Part) -> bytes:
        return hashlib.sha256(self.context(*parts)).digest()

    def derive(self, key: bytes, *parts: Part) -> bytes:
        """Derive a key, or a keyed name, from a uniformly random key."""
        return HKDFExpand(SHA256(), KEY_BYTES, self.context(*parts)).derive(key)
