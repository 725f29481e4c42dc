"""Everything that one member works with: its home, the ledger, the block store and Flower."""

from collections.abc import Callable
from dataclasses import dataclass

from web3 import Web3

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.index import Index
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import Dataset, State
from coprime_ledger.terms import Role, short
from coprime_node.blocks import BlockStore
from coprime_node.documents import Documents
from coprime_node.home import Home
from coprime_rns import EncoderMismatch, selftest


@dataclass(frozen=True)
class Duty:
    """A step that the ledger shows to be this node's to take. Taking it twice does no harm."""

    subject: bytes
    action: str
    take: Callable[[], object]


@dataclass(frozen=True)
class Answers:
    """What came back from a Flower round. Nothing here is trusted."""

    replies: list[bytes]
    errors: list[str]


Carrier = Callable[[bytes], Answers]
"""Sends a request to every node in one Flower round."""


class Node:
    def __init__(self, home: Home, web3: Web3, store: BlockStore, carrier: Carrier) -> None:
        if (consortium := home.settings.consortium) is None:
            raise BadInput(f"{home.path} belongs to no consortium yet.")
        self.vectors_checked = _check_encoder()
        self.home, self.store, self.carrier = home, store, carrier
        self.database, self.vault, self.me = home.database, home.vault, home.account.address
        self.ledger = Ledger(web3, consortium, home.account, home.lock("transactions"))
        self.documents = Documents(store, consortium.fingerprint)
        self._index = Index(self.ledger, self.database)

    @property
    def name(self) -> str:
        return self.home.settings.name

    @property
    def state(self) -> State:
        """The ledger as of the last `sync`."""
        return self._index.state

    def sync(self) -> State:
        with self.home.lock("index"):
            return self._index.sync()

    def require_active(self, role: Role | None = None) -> None:
        if not self.sync().is_active(self.me):
            raise Refused(
                f"{self.name} is not an active member.", hint="The voters must admit it first."
            )
        if role and self.state.members[self.me].role is not role:
            raise Refused(f"Only a {role.name.lower()} can do this, and {self.name} is not one.")

    def own_dataset(self, dataset: bytes, number: int | None = None) -> Dataset:
        found = self.sync().dataset(dataset, number)
        if found.owner != self.me:
            owner = self.state.names([found.owner])
            raise Refused(f"Dataset {short(dataset)} belongs to {owner}, not to {self.name}.")
        return found


def _check_encoder() -> int:
    try:
        return selftest()
    except EncoderMismatch as error:
        raise Refused(
            f"The node will not start. {error}", hint="Reinstall Coprime and numba."
        ) from error
