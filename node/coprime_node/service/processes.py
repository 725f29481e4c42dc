"""Child processes that are started again when they end, and that never outlive their parent."""

import _thread
import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

log = logging.getLogger(__name__)

PR_SET_PDEATHSIG = 1
STOP_SECONDS = 30
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0
MAX_LOG_BYTES = 16 << 20


@dataclass
class _Child:
    command: list[str]
    environment: Mapping[str, str]
    process: subprocess.Popen[bytes] | None = None
    started: float = 0
    pause: float = FIRST_PAUSE
    restarts: int = 0


class Supervisor:
    """Use it from the main thread: Linux ends a child when the thread that started it ends."""

    def __init__(self, logs: Path | None = None, grace: float = STOP_SECONDS) -> None:
        self._logs, self._grace = logs, grace
        self._children: dict[str, _Child] = {}

    def start(self, name: str, *command: object, **environment: str) -> None:
        self._children[name] = _Child(list(map(str, command)), environment)
        self._launch(name)

    def revive(self) -> None:
        """Start again whatever has ended, more slowly each time that it keeps on ending."""
        for name, child in self._children.items():
            age = time.monotonic() - child.started
            if name not in self.running and age > child.pause:
                log.warning("A program ended, and is started again.", extra={"program": name})
                steady = age > 4 * LONGEST_PAUSE
                child.pause = FIRST_PAUSE if steady else min(2 * child.pause, LONGEST_PAUSE)
                child.restarts += 1
                self._launch(name)

    @property
    def running(self) -> dict[str, int]:
        """Process ids by name."""
        processes = {name: child.process for name, child in list(self._children.items())}
        return {name: p.pid for name, p in processes.items() if p and p.poll() is None}

    @property
    def restarts(self) -> dict[str, int]:
        return {name: child.restarts for name, child in list(self._children.items())}

    def stop(self, *names: str) -> None:
        processes = [p for name in names if (p := self._children.pop(name).process)]
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(self._grace)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The last first: a relay says goodbye to its hub, and a daemon needs its chain.
        for name in reversed(list(self._children)):
            self.stop(name)

    def _launch(self, name: str) -> None:
        child, prctl = self._children[name], ctypes.CDLL(None).prctl
        with self._log_file(name).open("ab") if self._logs else nullcontext() as output:
            child.process = subprocess.Popen(
                child.command,
                env={**os.environ, "no_proxy": _no_proxy(), **child.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                umask=0o077,
                # Ctrl-C then reaches only the parent, which stops its children in order.
                start_new_session=True,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
            )
        child.started = time.monotonic()

    def _log_file(self, name: str) -> Path:
        assert self._logs
        self._logs.mkdir(mode=0o700, exist_ok=True)
        path = self._logs / f"{name}.log"
        path.touch(mode=0o600)
        if path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old"))
            path.touch(mode=0o600)
        return path


def _no_proxy() -> str:
    """Flower's programs talk to each other on loopback, which must not go through a proxy."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return ",".join(filter(None, [listed, "127.0.0.1"]))


def python_module(name: str) -> tuple[str, ...]:
    return sys.executable, "-P", "-m", name


def flower_program(name: str, scratch: Path) -> tuple[str, ...]:
    """The command for `flower-superlink` or `flower-supernode`, from this very installation."""
    start = f"from flwr.{name}.cli import flower_{name} as main; main()"
    return (
        "env",
        f"FLWR_HOME={scratch}",
        "FLWR_LOG_LEVEL=WARNING",
        sys.executable,
        "-P",
        "-c",
        start,
    )


def stop_signal() -> threading.Event:
    """An event that is set by SIGTERM or Ctrl-C."""
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        # A handler can interrupt `stop.wait` while it holds the event's lock, and would then wait
        # for that lock for ever. So another thread sets the event, started with no lock.
        signal.signal(number, lambda *_: _thread.start_new_thread(stop.set, ()))
    return stop
