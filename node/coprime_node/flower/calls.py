"""A member's signed calls to the hub: run a round, and say which nodes are online."""

import ssl
import time
from collections.abc import Sequence

import httpx
from pydantic import Field

from coprime_ledger.errors import Unavailable
from coprime_ledger.terms import Address
from coprime_node.crypto.tags import Tag
from coprime_node.flower.carrier import Answers, Pending, printable
from coprime_node.flower.certificates import trusting
from coprime_node.node import Node
from coprime_node.records import Record
from coprime_node.settings import Deployment, HostPort

ROUND_PATH, ONLINE_PATH = "/v1/coprime/round", "/v1/coprime/online"
CALL_SECONDS = 30
MAX_ANSWER = 64 << 20


class Call(Record):
    member: Address
    time: int
    request: bytes = b""
    to: tuple[Address, ...] = Field(default=(), max_length=128)
    signature: bytes = b""

    def signed_bytes(self, fingerprint: bytes) -> bytes:
        return Tag.HUB_CALL.context(fingerprint, self.member, self.time, self.request, *self.to)


class Online(Record):
    members: list[Address]


class HubClient:
    def __init__(self, node: Node, deployment: Deployment) -> None:
        self._node, self._hub = node, deployment.hub
        self._tls = trusting(deployment.hub_authority)

    def carry(self, request: bytes, members: Sequence[Address]) -> Answers:
        answers = Answers.from_bytes(self._call(ROUND_PATH, request, members), "The hub's answer")
        errors = [printable(error) for error in answers.errors[: len(members)]]
        return Answers(replies=answers.replies, errors=errors)

    def online(self) -> list[Address]:
        return Online.from_bytes(self._call(ONLINE_PATH), "The hub's answer").members

    def _call(self, path: str, request: bytes = b"", to: Sequence[Address] = ()) -> bytes:
        node = self._node
        call = Call(member=node.me, time=int(time.time()), request=request, to=tuple(to))
        signature = node.identity.signer.sign(call.signed_bytes(node.ledger.consortium.fingerprint))
        body = call.model_copy(update={"signature": signature}).to_bytes()
        url, received = f"https://{self._hub}{path}", bytearray()
        try:
            with httpx.stream(
                "POST", url, content=body, verify=self._tls, timeout=CALL_SECONDS
            ) as got:
                for piece in got.iter_raw():
                    received += piece
                    if len(received) > MAX_ANSWER:
                        raise Unavailable(f"The hub's answer is over {MAX_ANSWER >> 20} MiB.")
        except httpx.HTTPError as error:
            raise self._explain(error) from error
        if got.status_code == httpx.codes.ACCEPTED:
            raise Pending
        if not got.is_success:
            raise Unavailable(f"The hub refused: {printable(received.decode(errors='replace'))}")
        return bytes(received)

    def _explain(self, error: BaseException) -> Unavailable:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, ssl.SSLCertVerificationError):
            return Unavailable(
                f"The Flower hub at {self._hub} did not answer ({type(error).__name__}).",
                hint="Check that its host's node is running, and that its port is open.",
            )
        if "mismatch" in cause.verify_message:
            return Unavailable(
                f"The hub's certificate lacks the name {HostPort.parse(self._hub).host}.",
                hint="Use the hub's name from the consortium file, or have its host add this one "
                "to `hub_names` in node.json and restart.",
            )
        return Unavailable(f"The certificate at {self._hub} is refused: {cause.verify_message}.")
