"""One member's view of the consortium, and the making and running of its node."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from coprime._arguments import checked, chosen
from coprime._waiting import Advance, Patience
from coprime.access import Access
from coprime.datasets import Datasets
from coprime.members import Members
from coprime.patients import Patients
from coprime.review import Reviewer
from coprime.standing import StandingApprovals
from coprime.studies import Studies
from coprime_ledger.errors import BadInput
from coprime_ledger.ledger import Ledger, endpoint
from coprime_ledger.terms import Role
from coprime_node import backup, connect, restoring
from coprime_node.disk import Location
from coprime_node.home import CONSORTIUM
from coprime_node.node import Node, check_encoder
from coprime_node.restoring import Restored
from coprime_node.service import status
from coprime_node.service.status import Finding
from coprime_node.settings import ConsortiumFile, HostPort, Settings, Url

DEFAULT_TIMEOUT = 600.0
DEFAULT_CONFIRMATIONS = 2


@dataclass(frozen=True)
class Status:
    ok: bool
    findings: tuple[Finding, ...]
    decisions: tuple[str, ...]
    """What awaits a person at this member."""


class Member:
    """A hospital, a trustee or a researcher. Use it from one thread."""

    def __init__(self, node: Node, advance: Advance) -> None:
        self._node = node
        self.name, self.home = node.name, node.home.path
        self.key_file = node.home.key_file
        self.role = node.home.settings.role.name.lower()
        self.members = Members(node)
        self.datasets = Datasets(node, advance)
        self.studies = Studies(node, advance)
        self.review = Reviewer(node, self.datasets._stored)
        self.standing = StandingApprovals(node, advance)
        self.access = Access(node, advance)
        self.patients = Patients(node, advance)

    @classmethod
    def open(
        cls,
        home: Location,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        notify: Callable[[str], object] | None = None,
    ) -> Self:
        """Act for the member with this home.

        A call that needs the daemons waits up to `timeout` seconds, and tells `notify` what for.
        """
        return cls(connect.open_node(Path(home)), Patience(timeout, notify))

    @classmethod
    def init(
        cls, home: Location, name: str, role: str, *, consortium: Location, **settings: Any
    ) -> Self:
        """Make a home from a consortium file. `settings` are those of node.json."""
        shared = ConsortiumFile.load(Path(consortium))
        connect.join(Path(home), _settings(name, role, settings), shared)
        return cls.open(home)

    @classmethod
    def found(
        cls,
        home: Location,
        name: str,
        role: str,
        *,
        rpc: str,
        hub: str,
        confirmations: int = DEFAULT_CONFIRMATIONS,
        **settings: Any,
    ) -> Self:
        """Deploy a new consortium's contracts. This member's node will host the Flower hub."""
        with checked():
            TypeAdapter(Url).validate_python(rpc)
            if not HostPort.parse(hub).port or confirmations < 0:
                raise BadInput("The hub needs a port, and confirmations cannot be negative.")
        connect.found_consortium(
            Path(home), _settings(name, role, settings), rpc, hub, confirmations
        )
        return cls.open(home)

    @staticmethod
    def restore(
        home: Location, backup: Location, recovery_key: Location, **settings: Any
    ) -> Restored:
        """Make a home again from a key backup and the ledger. `settings` replace the backup's."""
        with checked():
            paths = Path(home), Path(backup), Path(recovery_key)
            restored = restoring.restore(*paths, endpoint, _with_key_file(settings))
        connect.take_seat(Path(home))
        return restored

    def backup(self, path: Location | None = None, recovery_key: Location | None = None) -> Path:
        """Keep a key backup at this path from now on, or bring the present one up to date."""
        if path and recovery_key:
            backup.start(self._node, Path(path), Path(recovery_key))
        kept = backup.destination(self._node)
        if not kept or (Path(path).resolve() != kept if path else recovery_key):
            raise BadInput("A new backup needs both a file and a file for its recovery key.")
        backup.refresh(self._node)
        return kept

    def names(self) -> dict[str, str]:
        """The text that members gave to datasets, studies and requests, by id, for the audit."""
        return {
            **{dataset.id: dataset.name for dataset in self.datasets.list()},
            **{study.id: study.title for study in self.studies.list()},
            **{request.id: request.reason for request in self.access.list()},
        }

    @property
    def consortium_file(self) -> Path:
        """What a new member needs. It admits a machine to the swarm, so share it with care."""
        return self.home / CONSORTIUM

    @property
    def ledger(self) -> Ledger:
        """The ledger as an auditor has it, with no key."""
        return Ledger(self._node.ledger.web3, self._node.ledger.consortium)

    @property
    def fingerprint(self) -> str:
        """The consortium's, for an auditor or a new member to compare."""
        return self.ledger.consortium.fingerprint.hex()

    def run(self, relay_folder: Location | None = None) -> None:
        """Be this member's daemon until SIGTERM or Ctrl-C. Call it from the main thread."""
        from coprime_node.service.run import run

        run(self.home, Path(relay_folder) if relay_folder else None)

    @staticmethod
    def relay(folder: Location) -> None:
        """Be the relay of the daemon that fills this folder, until SIGTERM or Ctrl-C."""
        from coprime_node.flower.relay import run

        run(Path(folder))

    def status(self) -> Status:
        findings = tuple(status.findings(self._node))
        return Status(all(f.ok for f in findings), findings, tuple(status.decisions(self._node)))

    @staticmethod
    def selftest() -> int:
        """Check the RNS encoder, and return how many of the RTL's vectors it matched."""
        return check_encoder()

    def close(self) -> None:
        self._node.home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.role} {self.name}>"


def _settings(name: str, role: str, settings: dict[str, Any]) -> Settings:
    with checked():
        return Settings(name=name, role=chosen(Role, role), **_with_key_file(settings))


def _with_key_file(settings: dict[str, Any]) -> dict[str, Any]:
    key_file = settings.get("key_file") or os.environ.get("COPRIME_KEY_FILE")
    return settings | ({"key_file": str(Path(key_file).resolve())} if key_file else {})
