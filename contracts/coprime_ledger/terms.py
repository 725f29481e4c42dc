"""The values that the contracts take, and the ids that they derive from them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from eth_abi.abi import encode
from eth_typing import ChecksumAddress as Address
from eth_utils.crypto import keccak

__all__ = ["Action", "Address", "Card", "Consortium", "Purpose", "Role", "Terms", "Version"]

CUSTODIANS = 3
RECIPIENT_SEAT = CUSTODIANS
MAX_RHO = (1 << 32) - 1


class Role(IntEnum):
    HOSPITAL = 1
    TRUSTEE = 2
    RESEARCHER = 3

    @property
    def votes(self) -> bool:
        return self is not Role.RESEARCHER


class Action(IntEnum):
    ADMIT = 0
    SUSPEND = 1
    ROTATE = 2


class Purpose(IntEnum):
    RESEARCH = 0
    QUALITY_IMPROVEMENT = 1
    PUBLIC_HEALTH = 2
    COMMERCIAL = 3


@dataclass(frozen=True)
class Card:
    """What the others need in order to admit a member. `key` is its Ed25519 public key."""

    account: Address
    role: Role
    name: str
    key: bytes


@dataclass(frozen=True)
class Consortium:
    """Where a consortium's ledger is."""

    chain_id: int
    trail: Address
    first_block: int
    fingerprint: bytes
    """The trail's hash after the founding. It covers the chain, the contracts and the founder."""


class Version(NamedTuple):
    """One version of a dataset. Each CID is the SHA-256 digest of a raw block."""

    card: bytes
    manifest: bytes
    threshold: int
    holders: tuple[Address, ...]
    indexes: tuple[bytes, ...]


class Terms(NamedTuple):
    """What the owners of a study's datasets approve."""

    document: bytes
    exact: bool
    rho: int
    purpose: int
    custodians: tuple[Address, ...]
    datasets: tuple[bytes, ...]
    versions: tuple[int, ...]


TERMS_ABI = "(bytes32,bool,uint32,uint8,address[3],bytes32[],uint32[])"


def owned_id(owner: Address, handle: bytes) -> bytes:
    """The id of a dataset or seal."""
    return keccak(encode(["address", "bytes32"], [owner, handle]))


def study_id(chain_id: int, contract: Address, recipient: Address, terms: Terms) -> bytes:
    types = ["uint256", "address", "address", TERMS_ABI]
    return keccak(encode(types, [chain_id, contract, recipient, terms]))


def short(identifier: bytes) -> str:
    """Enough of an id to tell it from the others in a message."""
    return identifier.hex()[:12]
