"""The values that the contracts take, and the ids that they derive from them."""

from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from enum import Enum, IntEnum
from typing import NamedTuple

from eth_abi.abi import encode
from eth_typing import ChecksumAddress
from eth_utils.crypto import keccak

Address = ChecksumAddress

CUSTODIANS = 3
DAY = 24 * 3600
MOTION_SECONDS = 30 * DAY
RECEIPT_GRACE_SECONDS = 3 * DAY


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
    """What the others need in order to admit a member, or to rotate its keys."""

    account: Address
    """What the member is known by, for good. It is the member's first `sender`."""
    role: Role
    name: str
    sender: Address
    """Where its transactions come from."""
    key: bytes
    """Its Ed25519 public key."""

    @property
    def fingerprint(self) -> str:
        """160 bits, for two people to compare aloud."""
        types = ["address", "uint8", "string", "address", "bytes32"]
        return keccak(encode(types, astuple(self)))[:20].hex(" ", 2)


@dataclass(frozen=True)
class Consortium:
    """Where a consortium's ledger is."""

    chain_id: int
    trail: Address
    writers: tuple[Address, Address, Address, Address]
    """Members, Datasets, Studies and Access."""
    first_block: int
    fingerprint: bytes
    """The trail's hash after the founding. It covers the chain, the contracts and the founder."""
    confirmations: int = 0
    """How many blocks must follow an event's before members act on it."""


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
    federated: bool
    roster: tuple[Address, ...]
    """Who computes: the three custodians, or the owners and whoever makes them up to three."""
    datasets: tuple[bytes, ...]
    versions: tuple[int, ...]


TERMS_ABI = "(bytes32,bool,uint32,uint8,bool,address[],bytes32[],uint32[])"


class Allowance(NamedTuple):
    """What a standing approval covers. `purposes` has one bit for each, and `reserve` is ρ."""

    seals: tuple[bytes, ...]
    recipients: tuple[Address, ...]
    purposes: int
    reserve: int
    expiry: int
    commitment: bytes


ALLOWANCE_ABI = "(bytes32[],address[],uint8,uint32,uint64,bytes32)"


class Price(NamedTuple):
    cents: int = 0
    currency: bytes = bytes(3)

    def __str__(self) -> str:
        code = self.currency.decode(errors="replace")
        return f"{self.cents // 100:,}.{self.cents % 100:02} {code}" if self.cents else "free"


PRICE_ABI = "(uint64,bytes3)"


def owned_id(owner: Address, handle: bytes) -> bytes:
    """The id of a dataset, a seal, a standing approval, a request or an erasure."""
    return keccak(encode(["address", "bytes32"], [owner, handle]))


def study_id(chain_id: int, contract: Address, recipient: Address, terms: Terms) -> bytes:
    types = ["uint256", "address", "address", TERMS_ABI]
    return keccak(encode(types, [chain_id, contract, recipient, terms]))


def spelled(value: Enum) -> str:
    return value.name.lower().replace("_", "-")


def moment(time: float) -> str:
    """A time on the ledger, in ISO 8601. One that a member chose can be past any calendar."""
    return datetime.fromtimestamp(min(time, 1 << 37), UTC).isoformat(timespec="seconds")


def short(identifier: bytes) -> str:
    """Enough of an id to tell it from the others in a message."""
    return identifier.hex()[:12]
