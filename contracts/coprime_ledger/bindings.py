"""One typed method for each thing that a member can ask of the contracts."""

from collections.abc import Sequence

from coprime_ledger.contract import Contract
from coprime_ledger.errors import BadInput
from coprime_ledger.events import address, pack_text
from coprime_ledger.state import Offer
from coprime_ledger.terms import Address, Card, Terms, Version


def pack_name(name: str) -> bytes:
    if len(word := pack_text(name)) > 32:
        raise BadInput(f"The name {name!r} is longer than 32 characters.")
    return word


class AuditTrail(Contract):
    def tip(self) -> tuple[int, bytes]:
        """The number of events, and the hash of them all."""
        count, head = self._call("tip", "uint64", "bytes32")
        return count, head

    def writers(self) -> list[Address]:
        return [address(writer) for writer in self._call("writers", "address[]")[0]]


class Members(Contract):
    def propose_admission(self, card: Card) -> None:
        self._send("proposeAdmission", card.account, card.role, pack_name(card.name), card.key)

    def propose_suspension(self, account: Address) -> None:
        self._send("proposeSuspension", account)

    def propose_rotation(self, account: Address, key: bytes) -> None:
        self._send("proposeRotation", account, key)

    def vote(self, motion: int) -> None:
        self._send("vote", motion)


class Datasets(Contract):
    def register(self, handle: bytes, number: int, version: Version) -> None:
        self._send("register", handle, number, version)

    def give_receipt(self, dataset: bytes, number: int) -> None:
        self._send("giveReceipt", dataset, number)

    def register_seal(
        self, handle: bytes, dataset: bytes, number: int, rows: bytes, custodians: Sequence[Address]
    ) -> None:
        self._send("registerSeal", handle, dataset, number, rows, custodians)

    def offer_key(self, seal: bytes, offer: Offer) -> None:
        self._send("offerKey", seal, offer.key, offer.signature)

    def deliver_keys(self, seal: bytes, envelopes: Sequence[bytes]) -> None:
        self._send("deliverKeys", seal, envelopes)

    def accept_custody(self, seal: bytes) -> None:
        self._send("acceptCustody", seal)


class Studies(Contract):
    def propose(self, terms: Terms) -> None:
        self._send("propose", terms)

    def approve(self, study: bytes, position: int, seal: bytes) -> None:
        self._send("approve", study, position, seal)

    def refuse(self, study: bytes, position: int) -> None:
        self._send("refuse", study, position)

    def offer_key(self, study: bytes, seat: int, offer: Offer) -> None:
        self._send("offerKey", study, seat, offer.key, offer.signature)

    def record_reply(self, study: bytes, seat: int, digest: bytes) -> None:
        self._send("recordReply", study, seat, digest)

    def complete(self, study: bytes, commitment: bytes) -> None:
        self._send("complete", study, commitment)

    def abort(self, study: bytes, missing: Sequence[Address]) -> None:
        self._send("abort", study, missing)
