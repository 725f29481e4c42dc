"""Everything that one member works with: its home, the ledger, the block store and Flower."""

from collections.abc import Callable
from dataclasses import dataclass

from web3 import Web3
from web3.types import TxReceipt

from coprime_ledger.contract import Sender
from coprime_ledger.errors import Refused
from coprime_ledger.events import unpack_text
from coprime_ledger.index import Index
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State
from coprime_ledger.subjects import Offer
from coprime_ledger.terms import Address, Consortium, Role
from coprime_node.blocks.claims import Claims
from coprime_node.blocks.store import BlockStore
from coprime_node.crypto import envelopes
from coprime_node.database import Marks, transaction
from coprime_node.documents import Documents
from coprime_node.flower.carrier import Carrier, no_carrier
from coprime_node.home import Home, Identity
from coprime_node.vault import Name
from coprime_rns import EncoderMismatch, selftest

DECISIONS = {
    "StudyProposed",
    "StudyRefused",
    "DatasetWithdrawn",
    "StandingRevoked",
    "AccessRequested",
    "AccessRefused",
    "AccessRevoked",
}
"""Events that a person asked for, and that nothing else in the database would bring about again."""


@dataclass(frozen=True)
class Duty:
    """A step that the ledger shows to be this node's to take. Taking it twice does no harm."""

    subject: bytes
    action: str
    take: Callable[[], object]


class Node:
    """One thread uses it. Other threads and processes of the same member open their own."""

    def __init__(
        self, home: Home, web3: Web3, store: BlockStore, consortium: Consortium | None = None
    ) -> None:
        consortium = consortium or home.consortium.ledger
        self.home, self.store = home, store
        self.carrier: Carrier = no_carrier
        self.database, self.vault, self.me = home.database, home.vault, home.account
        turn = home.lock("transactions")
        sender = Sender(
            web3, consortium.confirmations, lambda: self.identity.sender, turn, self._note
        )
        self.ledger = Ledger(web3, consortium, sender)
        self.marks = Marks(self.database)
        self.claims = Claims(self.database, store, home.lock("claims"))
        self.documents = Documents(store, self.claims, consortium.fingerprint)
        self._index = Index(self.ledger, self.database)
        self._identity = home.identity(0)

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

    @property
    def identity(self) -> Identity:
        """The generation of this member's keys that the ledger accepts now."""
        card = self.state.members.get(self.me)
        if card and card.sender != self._identity.sender.address:
            own = map(self.home.identity, range(self.home.generations))
            if not (found := [keys for keys in own if keys.sender.address == card.sender]):
                raise Refused(
                    f"The ledger has keys for {self.name} that this home lacks.",
                    hint="Make a card with `coprime member card --new-keys`, and have it voted in.",
                )
            self._identity = found[0]
        return self._identity

    def signer_of(self, account: Address) -> envelopes.Signer:
        """For what a member has also put on the ledger, which a key rotated out could not do."""
        return envelopes.Signer(self.state.members[account].name, self.state.keys[account])

    def offer(self, secret: Name, context: bytes) -> Offer:
        """Offer a one-time key. A context gets one key only, even once its secret is destroyed."""
        with transaction(self.database):
            query = "SELECT key FROM offers WHERE context = ?"
            if row := self.database.execute(query, [context]).fetchone():
                key = row[0]
            else:
                key = envelopes.public_half(self.vault.ensure(secret))
                self.database.execute("INSERT INTO offers VALUES (?, ?)", [context, key])
        return envelopes.offer(key, self.identity.signer, context)

    def require_active(self, role: Role | None = None) -> None:
        if not self.sync().is_active(self.me):
            raise Refused(
                f"{self.name} is not an active member.",
                hint="Give a voter its card, from `coprime member card`.",
            )
        if role and self.state.members[self.me].role is not role:
            raise Refused(f"Only a {role.name.lower()} can do this, and {self.name} is not one.")

    def _note(self, contract: Address, call: bytes, receipt: TxReceipt) -> None:
        for _, _, word, subject in (log["topics"] for log in receipt["logs"]):
            if (kind := unpack_text(word)) in DECISIONS:
                with transaction(self.database):
                    query = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?)"
                    self.database.execute(query, [kind, bytes(subject), contract, call])


def check_encoder() -> int:
    """Return the number of the RTL's vectors that the software encoder matches, which is all."""
    try:
        return selftest()
    except EncoderMismatch as error:
        raise Refused(
            f"The node will not start. {error}", hint="Reinstall Coprime and numba."
        ) from error
