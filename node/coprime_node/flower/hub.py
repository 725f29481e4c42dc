"""The consortium's meeting point: a SuperLink on loopback, behind a gateway that members reach.

The hub holds no member's keys and is not trusted. It follows the ledger to know whom to let in.
`python -m coprime_node.flower.hub DIR` runs it from the folder that `write_folder` makes.
"""

import logging
import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import httpx

from coprime_ledger import index
from coprime_ledger.errors import CoprimeError, Refused
from coprime_ledger.ledger import Ledger, endpoint
from coprime_ledger.terms import Address, Consortium
from coprime_node.contacts import contacts
from coprime_node.crypto.envelopes import Signer, verify
from coprime_node.disk import write_atomically
from coprime_node.flower import certificates
from coprime_node.flower.calls import Call
from coprime_node.flower.carrier import Answers, Pending
from coprime_node.flower.gateway import gateway
from coprime_node.flower.runtime import SuperLink
from coprime_node.records import Record
from coprime_node.service import logs
from coprime_node.service.processes import Supervisor, flower_program, stop_signal
from coprime_node.service.servers import free_port, listening, serving
from coprime_node.settings import LOOPBACK, HostPort

log = logging.getLogger("coprime_node.flower.hub")

SETTINGS, AUTHORITY, CERTIFICATE, KEY = "hub.json", "authority.pem", "hub.pem", "hub.key"
CLOCK_SKEW_SECONDS = 300
ROUNDS_PER_MEMBER, ROUNDS_AT_ONCE = 8, 64
KEEP_ANSWERS_SECONDS = 600
POLL_SECONDS = 0.5


class HubSettings(Record):
    ledger: Consortium
    rpc: str
    address: str
    superlink_port: int = 0


def write_folder(
    folder: Path, settings: HubSettings, authority: str, authority_key: bytes, names: Iterable[str]
) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    hosts = [HostPort.parse(settings.address).host, *names, LOOPBACK]
    certificate, key = certificates.issue(authority_key, hosts)
    for name, data in {AUTHORITY: authority.encode(), CERTIFICATE: certificate, KEY: key}.items():
        write_atomically(folder / name, data)
    settings.save(folder / SETTINGS)


class Hub:
    def __init__(self, settings: HubSettings, superlink: SuperLink) -> None:
        self._index = index.in_memory(Ledger(endpoint(settings.rpc), settings.ledger))
        self._fingerprint, self._superlink = settings.ledger.fingerprint, superlink
        self._nodes: dict[Address, tuple[int, bool]] = {}
        self._worker = ThreadPoolExecutor(ROUNDS_AT_ONCE)
        self._rounds: dict[tuple[Address, bytes], tuple[Future[Answers], float]] = {}

    def follow_ledger(self) -> None:
        """Let in the SuperNodes of the active hospitals and trustees, and put the others out."""
        state = self._index.sync()
        keys = {
            member: certificates.public_pem(contact.flower)
            for member, contact in contacts(state).items()
            if contact.flower and member in state.voters
        }
        known = self._superlink.register_only(keys.values())
        self._nodes = {member: known[key] for member, key in keys.items()}

    def authenticate(self, call: Call) -> None:
        state = self._index.state
        if not state.is_active(call.member):
            raise Refused("The caller is not an active member.")
        card, signed = state.members[call.member], call.signed_bytes(self._fingerprint)
        verify(Signer(card.name, [card.key]), call.signature, signed, "call")
        if abs(time.time() - call.time) > CLOCK_SKEW_SECONDS:
            raise Refused("The caller's clock and the hub's are more than five minutes apart.")

    def online(self) -> list[Address]:
        return [member for member, (_, online) in self._nodes.items() if online]

    def round(self, call: Call) -> Answers:
        """Start a round, or hand over its answers once they are in."""
        now, key = time.monotonic(), (call.member, call.request)
        for old, (future, asked) in list(self._rounds.items()):
            if future.done() and now - asked > KEEP_ANSWERS_SECONDS:
                del self._rounds[old]
        if key in self._rounds:
            future = self._rounds.pop(key)[0]
        elif sum(member == call.member for member, _ in self._rounds) >= ROUNDS_PER_MEMBER:
            raise Refused(f"A member can have {ROUNDS_PER_MEMBER} rounds waiting at a time.")
        else:
            future = self._worker.submit(self._run, call)
        if future.done():
            return future.result()
        self._rounds[key] = future, now
        raise Pending

    def _run(self, call: Call) -> Answers:
        nodes = [self._nodes[member][0] for member in call.to if member in self._nodes]
        try:
            return self._superlink.round(call.request, nodes)
        except (httpx.HTTPError, RuntimeError) as error:
            return Answers(replies=[], errors=[f"The SuperLink failed ({type(error).__name__})."])


def run(folder: Path) -> None:
    settings, stop = HubSettings.load(folder / SETTINGS), stop_signal()
    port = free_port()
    settings.model_copy(update={"superlink_port": port}).save(folder / SETTINGS)
    authority, inner = (folder / AUTHORITY).read_text(), f"{LOOPBACK}:{port}"
    public = HostPort.parse(settings.address)
    hub = Hub(settings, SuperLink(inner, authority.encode()))
    app = gateway(hub, inner, certificates.trusting(authority))
    tls = folder / CERTIFICATE, folder / KEY
    # The SuperLink keeps nothing, and would spend half a minute on closing idle connections.
    with (
        Supervisor(grace=1) as programs,
        serving(app, listening(public.interface, public.port), tls),
    ):
        programs.start(
            "superlink",
            *flower_program("superlink", folder),
            *("--host", LOOPBACK, "--port", port, "--isolation", "process"),
            *("--ssl-ca-certfile", folder / AUTHORITY),
            *("--ssl-certfile", tls[0], "--ssl-keyfile", tls[1]),
            *("--enable-supernode-auth", "--disable-runtime-dependency-installation"),
        )
        trouble = logs.OnChange(log)
        # If the SuperLink ends, so does the hub. Its daemon starts both afresh.
        while not stop.wait(POLL_SECONDS) and programs.running:
            try:
                hub.follow_ledger()
                trouble.report("")
            except (CoprimeError, httpx.HTTPError) as error:
                trouble.report(f"The hub is waiting: {error}")


if __name__ == "__main__":
    logs.configure()
    run(Path(sys.argv[1]))
    # A round in progress would wait for ever for the SuperLink that has just been stopped.
    os._exit(0)
