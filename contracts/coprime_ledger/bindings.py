"""One typed method for each thing that a member can ask of the contracts."""

from collections.abc import Mapping, Sequence

from coprime_ledger.contract import Contract
from coprime_ledger.errors import BadInput
from coprime_ledger.events import address, pack_text
from coprime_ledger.subjects import Offer
from coprime_ledger.terms import Address, Allowance, Card, Price, Terms, Version


def pack_name(name: str) -> bytes:
    if len(word := pack_text(name)) > 32:
        raise BadInput(f"The name {name!r} is longer than 32 characters.")
    return word


class AuditTrail(Contract):
    def tip(self, block: int | None = None) -> tuple[int, bytes]:
        """The number of events and the hash of them all, now or at the end of a recent block."""
        count, head = self._call("tip", block=block)
        return count, head

    def writers(self) -> tuple[Address, ...]:
        return tuple(map(address, self._call("writers")[0]))


class Members(Contract):
    def propose_admission(self, card: Card) -> None:
        name = pack_name(card.name)
        self._send("proposeAdmission", card.account, card.role, name, card.sender, card.key)

    def propose_suspension(self, account: Address) -> None:
        self._send("proposeSuspension", account)

    def propose_rotation(self, card: Card) -> None:
        self._send("proposeRotation", card.account, card.sender, card.key)

    def vote(self, motion: int) -> None:
        self._send("vote", motion)

    def announce(self, contact: bytes) -> None:
        self._send("announce", contact)

    def publish_checkpoint(self, count: int, signature: bytes) -> None:
        self._send("publishCheckpoint", (count, (signature[:32], signature[32:])))

    def checkpoint_of(self, account: Address) -> tuple[int, bytes]:
        """The number of events that a voter last signed for, and its signature."""
        ((count, halves),) = self._call("checkpointOf", account)
        return count, b"".join(halves)


class Datasets(Contract):
    def register(self, handle: bytes, number: int, version: Version) -> None:
        self._send("register", handle, number, version)

    def give_receipt(self, dataset: bytes, number: int) -> None:
        self._send("giveReceipt", dataset, number)

    def report_loss(self, dataset: bytes, number: int, holder: Address) -> None:
        self._send("reportLoss", dataset, number, holder)

    def replace_holder(
        self, dataset: bytes, number: int, holder: Address, successor: Address
    ) -> None:
        self._send("replaceHolder", dataset, number, holder, successor)

    def notice_erasure(self, handle: bytes, retired: Mapping[bytes, int]) -> None:
        self._send("noticeErasure", handle, list(retired), list(retired.values()))

    def acknowledge_erasure(self, erasure: bytes) -> None:
        self._send("acknowledgeErasure", erasure)

    def withdraw(self, dataset: bytes) -> None:
        self._send("withdraw", dataset)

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

    def lose_custody(self, seal: bytes) -> None:
        self._send("loseCustody", seal)


class Studies(Contract):
    def propose(self, terms: Terms) -> None:
        self._send("propose", terms)

    def approve(self, study: bytes, position: int, seal: bytes, commitment: bytes) -> None:
        self._send("approve", study, position, seal, commitment)

    def give_standing(self, handle: bytes, allowance: Allowance) -> None:
        self._send("giveStanding", handle, allowance)

    def revoke_standing(self, standing: bytes) -> None:
        self._send("revokeStanding", standing)

    def use_standing(self, study: bytes, standing: bytes) -> None:
        self._send("useStanding", study, standing)

    def refuse(self, study: bytes, position: int) -> None:
        self._send("refuse", study, position)

    def offer_key(self, study: bytes, seat: int, offer: Offer) -> None:
        self._send("offerKey", study, seat, offer.key, offer.signature)

    def record_reply(self, study: bytes, seat: int, digest: bytes) -> None:
        self._send("recordReply", study, seat, digest)

    def complete(self, study: bytes, commitment: bytes, result: bytes) -> None:
        self._send("complete", study, commitment, result)

    def abort(self, study: bytes, missing: Sequence[Address]) -> None:
        self._send("abort", study, missing)


class Access(Contract):
    def set_price(self, dataset: bytes, price: Price) -> None:
        self._send("setPrice", dataset, price)

    def request(self, handle: bytes, dataset: bytes, purpose: int, document: bytes) -> None:
        self._send("request", handle, dataset, purpose, document)

    def grant(self, request: bytes, version: int, expiry: int, commitment: bytes) -> None:
        self._send("grant", request, version, expiry, commitment)

    def refuse(self, request: bytes) -> None:
        self._send("refuse", request)

    def revoke(self, grant: bytes) -> None:
        self._send("revoke", grant)

    def ask_release(self, grant: bytes, number: int, offer: Offer) -> None:
        self._send("askRelease", grant, number, offer.key, offer.signature)

    def release(self, grant: bytes, number: int, version: int, envelope: bytes) -> None:
        self._send("release", grant, number, version, envelope)

    def confirm_release(self, grant: bytes, number: int) -> None:
        self._send("confirmRelease", grant, number)
