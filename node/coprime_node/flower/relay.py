"""A custodian's link to Flower: a SuperNode, and the executor that passes its messages on.

It needs only the folder that `write_folder` makes, so it can run as a user that cannot read the
member's home. `python -m coprime_node.flower.relay DIR` runs it.
"""

import logging
import os
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from coprime_node.disk import write_atomically
from coprime_node.flower.apps import SOCKET_VARIABLE
from coprime_node.flower.runtime import Runtime, answer_next
from coprime_node.records import Record
from coprime_node.service import logs
from coprime_node.service.processes import Supervisor, flower_program, stop_signal
from coprime_node.service.servers import free_port
from coprime_node.settings import LOOPBACK

log = logging.getLogger("coprime_node.flower.relay")

SETTINGS, AUTHORITY, KEY, SOCKET = "relay.json", "authority.pem", "supernode.key", "daemon.sock"
GROUP_READS = 0o640
POLL_SECONDS = 0.25
STEADY_SECONDS, LONGEST_PAUSE = 60, 10
GOODBYE_SECONDS = 8
"""A SuperNode that has not signed off is kept out until its heartbeat expires."""


class RelaySettings(Record):
    hub: str


def write_folder(folder: Path, hub: str, authority: str, key: bytes) -> None:
    write_atomically(folder / AUTHORITY, authority.encode(), GROUP_READS)
    write_atomically(folder / KEY, key, GROUP_READS)
    RelaySettings(hub=hub).save(folder / SETTINGS, GROUP_READS)


def run(folder: Path) -> None:
    stop, pause = stop_signal(), 0.0
    os.environ[SOCKET_VARIABLE] = str(folder / SOCKET)
    # A SuperNode ends whenever the hub does not know it: before its admission, or after a restart.
    while not stop.wait(pause):
        started = time.monotonic()
        if (folder / SETTINGS).exists():
            _relay(folder, stop)
        else:
            log.info("Waiting for `coprime node run --relay-folder %s` to fill it.", folder)
        pause = 0 if time.monotonic() - started > STEADY_SECONDS else min(pause + 1, LONGEST_PAUSE)


def _relay(folder: Path, stop: threading.Event) -> None:
    settings, port = RelaySettings.load(folder / SETTINGS), free_port()
    supernode, trouble = Runtime(f"{LOOPBACK}:{port}"), logs.OnChange(log)
    with (
        TemporaryDirectory(prefix="coprime-relay-") as scratch,
        Supervisor(grace=GOODBYE_SECONDS) as programs,
    ):
        programs.start(
            "supernode",
            *flower_program("supernode", Path(scratch)),
            *("--superlink", settings.hub, "--root-certificates", folder / AUTHORITY),
            *("--auth-supernode-private-key", folder / KEY),
            *("--host", LOOPBACK, "--port", port, "--isolation", "process"),
        )
        while not stop.wait(POLL_SECONDS) and programs.running:
            try:
                answer_next(supernode)
                trouble.report("")
            except (httpx.HTTPError, RuntimeError) as error:
                trouble.report(f"The SuperNode is not ready ({type(error).__name__}).")


if __name__ == "__main__":
    logs.configure()
    run(Path(sys.argv[1]))
