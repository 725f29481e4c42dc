"""`coprime node run`: the reconcile loop, and the programs and servers around it."""

import logging
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from coprime_ledger.errors import Refused
from coprime_node.blocks.kubo import KuboStore
from coprime_node.connect import open_node
from coprime_node.daemon import FAULTS, Daemon
from coprime_node.flower import hub, relay
from coprime_node.flower.calls import HubClient
from coprime_node.home import Home
from coprime_node.node import check_encoder
from coprime_node.service import kubo, logs
from coprime_node.service.monitor import Vitals, monitor
from coprime_node.service.presence import Presence
from coprime_node.service.processes import Supervisor, python_module, stop_signal
from coprime_node.service.servers import listening, listening_at, serving
from coprime_node.service.status import RUNNING, Running
from coprime_node.service.study_socket import study_socket
from coprime_node.settings import LOOPBACK, Deployment

log = logging.getLogger("coprime_node.service.run")

POLL_SECONDS = 0.25
LONGEST_PAUSE = 60
STEP_SECONDS = 15
"""How long a stopping daemon gives the step in hand. Cutting one short is safe."""


def run(path: Path, relay_folder: Path | None = None) -> None:
    """Run until SIGTERM or Ctrl-C. With a `relay_folder`, something else runs the relay from it."""
    home = Home(path)
    if (deployment := home.consortium.deployment) is None:
        raise Refused(
            f"{path} belongs to an embedded testnet, which runs its members' daemons itself.",
            hint=f"Start it with: coprime testnet up {home.consortium.testnet}",
        )
    check_encoder()
    stop, settings = stop_signal(), home.settings
    with ExitStack() as stack:
        stack.enter_context(home.as_daemon())
        scratch = stack.enter_context(_scratch(home))
        folder = relay_folder or scratch
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        programs = stack.enter_context(Supervisor(home.path / "logs"))
        vitals, listener = Vitals(programs), listening(LOOPBACK, settings.monitor_port)
        running = Running(monitor=f"http://{LOOPBACK}:{listener.getsockname()[1]}", scratch=scratch)
        running.save(home.path / RUNNING)
        stack.enter_context(serving(monitor(vitals), listener))

        kubo.start(programs, home, deployment.swarm_key)
        if settings.hosts_hub:
            _start_hub(programs, home, deployment, scratch / "hub")
        if settings.role.votes:
            socket = listening_at(folder / relay.SOCKET)
            stack.enter_context(serving(study_socket(home.path, vitals), socket))
        loop = threading.Thread(
            target=_loop, args=(path, deployment, folder, vitals, stop), daemon=True
        )
        loop.start()
        log.info("The daemon has started. Health and metrics are at %s.", running.monitor)

        while not stop.wait(POLL_SECONDS) and loop.is_alive():
            programs.revive()
            if vitals.admitted and not relay_folder and "relay" not in programs.restarts:
                programs.start("relay", *python_module(relay.__name__), folder)
        if not stop.is_set():
            raise Refused("The daemon's loop has ended.", hint="Its log says why.")
        loop.join(STEP_SECONDS)
    log.info("The daemon has stopped.")


def _loop(
    path: Path, deployment: Deployment, folder: Path, vitals: Vitals, stop: threading.Event
) -> None:
    node = open_node(path)
    assert isinstance(node.store, KuboStore)
    node.carrier = HubClient(node, deployment).carry
    daemon, trouble = Daemon(node, LONGEST_PAUSE), logs.OnChange(log)
    presence, taken = Presence(node, node.store, deployment, folder), 0
    while not stop.wait(0 if taken else POLL_SECONDS):
        try:
            node.sync()
            presence.refresh()
            taken = daemon.reconcile()
        except FAULTS as error:
            taken = 0
            trouble.report(str(error))
        else:
            trouble.report("")
            vitals.last_pass = time.time()
            vitals.admitted = node.me in node.state.voters and node.me in node.state.contacts
        vitals.trouble, vitals.failing = trouble.trouble, daemon.failing
        vitals.events, vitals.steps = node.state.count, vitals.steps + taken


def _start_hub(programs: Supervisor, home: Home, deployment: Deployment, folder: Path) -> None:
    consortium, key = home.consortium, home.vault["authority",]
    settings = hub.HubSettings(ledger=consortium.ledger, rpc=consortium.rpc, address=deployment.hub)
    hub.write_folder(folder, settings, deployment.hub_authority, key, home.settings.hub_names)
    programs.start("hub", *python_module(hub.__name__), folder)


@contextmanager
def _scratch(home: Home) -> Iterator[Path]:
    """Flower reads its keys from plain files. They are kept in memory, and only while it runs."""
    if (home.path / RUNNING).exists():
        left_by_a_crash = Running.load(home.path / RUNNING).scratch
        if left_by_a_crash.name.startswith("coprime-node-"):
            shutil.rmtree(left_by_a_crash, ignore_errors=True)
    memory = Path("/dev/shm")
    with tempfile.TemporaryDirectory(
        "", "coprime-node-", memory if memory.is_dir() else None
    ) as name:
        yield Path(name)
    (home.path / RUNNING).unlink(missing_ok=True)


if __name__ == "__main__":
    logs.configure()
    run(Path(sys.argv[1]))
