"""`coprime testnet up --real`: anvil, and each member as `coprime node run` would run it."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

from coprime_ledger.errors import Unavailable
from coprime_ledger.ledger import endpoint
from coprime_ledger.terms import Role
from coprime_node import connect
from coprime_node.home import CONSORTIUM
from coprime_node.service import programs
from coprime_node.service.processes import Supervisor, python_module, stop_signal
from coprime_node.service.servers import free_port
from coprime_node.service.status import findings
from coprime_node.settings import LOOPBACK, ConsortiumFile
from coprime_node.testnet.layout import admit, exclusively, homes, is_founded, prepare, settings_for

STATE = "anvil.json"
BLOCK_SECONDS, CONFIRMATIONS = 0.5, 1
START_SECONDS = 180
POLL_SECONDS = 0.5
CONNECTIONS = {"daemon", "ledger", "ipfs", "flower"}


def serve(folder: Path, members: Mapping[str, Role], ready: Callable[[], object]) -> None:
    """Found the testnet if it is new, and run it until SIGTERM or Ctrl-C."""
    stop, founded = stop_signal(), is_founded(folder)
    programs.kubo()
    with ExitStack() as stack:
        with nullcontext() if founded else prepare(folder):
            stack.enter_context(exclusively(folder))
            supervisor = stack.enter_context(Supervisor(folder / "logs"))
            if founded:
                port = urlsplit(ConsortiumFile.load(folder / CONSORTIUM).rpc).port or 0
                start_anvil(supervisor, port, folder / STATE)
            else:
                _found(folder, members, start_anvil(supervisor, free_port(), folder / STATE))
        names = [home.name for home in homes(folder)]
        for name in names:
            supervisor.start(name, *python_module("coprime_node.service.run"), folder / name)
        # The founder goes last, since the others say goodbye to its hub.
        stack.callback(supervisor.stop, *names[1:])
        if _settled(folder, supervisor, stop):
            ready()
        while not stop.wait(POLL_SECONDS):
            supervisor.revive()


def start_anvil(supervisor: Supervisor, port: int, state: Path | None = None) -> str:
    """Start a chain with free gas, and return its URL once it answers."""
    supervisor.start(
        "anvil",
        programs.anvil(),
        *("--host", LOOPBACK, "--port", port, "--quiet", "--accounts", 1),
        *("--block-time", BLOCK_SECONDS, "--mixed-mining"),
        *("--base-fee", 0, "--gas-price", 0, "--disable-min-priority-fee"),
        *(("--state", state, "--state-interval", 30) if state else ()),
    )
    url, deadline = f"http://{LOOPBACK}:{port}", time.monotonic() + START_SECONDS
    while not endpoint(url).is_connected():
        if "anvil" not in supervisor.running or time.monotonic() > deadline:
            raise Unavailable(f"anvil did not start on port {port}.", hint="See logs/anvil.log.")
        time.sleep(0.1)
    return url


def _found(folder: Path, members: Mapping[str, Role], rpc: str) -> None:
    (name, role), *others = members.items()
    hub = f"{LOOPBACK}:{free_port()}"
    connect.found_consortium(folder / name, settings_for(name, role), rpc, hub, CONFIRMATIONS)
    nodes = [connect.open_node(folder / name)]
    consortium = nodes[0].home.consortium
    consortium.save(folder / CONSORTIUM)
    for name, role in others:
        connect.join(folder / name, settings_for(name, role), consortium)
        nodes.append(connect.open_node(folder / name))
        admit(nodes, nodes[-1].home.card)
    for node in nodes:
        node.home.close()


def _settled(folder: Path, supervisor: Supervisor, stop: threading.Event) -> bool:
    """Wait until every active member is connected. False if the testnet is stopped first."""
    deadline = time.monotonic() + START_SECONDS
    for home in homes(folder):
        node = connect.open_node(home)
        with closing(node.home):
            while wrong := [f for f in findings(node) if not f.ok and f.name in CONNECTIONS]:
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"{home.name} did not come up. {wrong[0].detail}",
                        hint=f"See {folder / 'logs'} and {home / 'logs'}.",
                    )
                supervisor.revive()
                if stop.wait(2 * POLL_SECONDS):
                    return False
    return True
