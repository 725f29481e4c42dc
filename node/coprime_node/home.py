"""A member's folder: its settings, its database and its identity."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eth_account import Account
from eth_account.signers.local import LocalAccount
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_config_path

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.terms import Card
from coprime_node import database
from coprime_node.disk import require_unused
from coprime_node.key_file import KeyFile, ensure_key
from coprime_node.settings import ConsortiumFile, Settings
from coprime_node.vault import Vault

SETTINGS, CONSORTIUM, DATABASE, BLOCKS = "node.json", "consortium.json", "node.db", "blocks"


@dataclass(frozen=True)
class Identity:
    """One generation of a member's keys. Each rotation adds another."""

    generation: int
    sender: LocalAccount
    signer: Ed25519PrivateKey


class Home:
    def __init__(self, path: Path) -> None:
        if not (path / SETTINGS).is_file():
            raise BadInput(
                f"{path} is not a member's home: it has no {SETTINGS}.",
                hint="Name the home with --home, or make one with `coprime node init`.",
            )
        self.path = path.resolve()
        self.settings = Settings.load(path / SETTINGS)
        named = os.environ.get("COPRIME_KEY_FILE")
        self.key_file = key_file = (
            Path(named) if named else self.path / self.settings.key_file
        ).resolve()
        if not key_file.is_file():
            raise BadInput(
                f"The key file {key_file} is missing, and {path} cannot be opened without it.",
                hint="Put it back, or name its place in COPRIME_KEY_FILE.",
            )
        self.database = database.connect(path / DATABASE)
        self._inode = (path / DATABASE).stat().st_ino
        self.vault = Vault(self.database, KeyFile.load(key_file).key)
        try:
            self.account = self.identity(0).sender.address
        except BadInput:
            raise BadInput(f"{key_file} is not the key file of {path}.") from None

    @classmethod
    def create(cls, path: Path, settings: Settings) -> Self:
        require_unused(path)
        default = (
            user_config_path("coprime") / "keys" / f"{settings.name}-{os.urandom(4).hex()}.json"
        )
        settings = settings.model_copy(update={"key_file": settings.key_file or str(default)})
        key_file = Path(os.path.normpath(path.resolve() / settings.key_file))
        if key_file.is_relative_to(path.resolve()):
            raise BadInput("The key file must be outside the home, or it would protect nothing.")
        ensure_key(key_file)
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
        database.create(path / DATABASE)
        settings.save(path / SETTINGS)
        return cls(path)

    @property
    def consortium(self) -> ConsortiumFile:
        """The consortium file, with this member's own addresses in place of the usual ones."""
        if not (self.path / CONSORTIUM).exists():
            raise BadInput(
                f"{self.path} belongs to no consortium yet.", hint="Run `coprime node init` again."
            )
        shared = ConsortiumFile.load(self.path / CONSORTIUM)
        deployment = shared.deployment
        if deployment and self.settings.hub:
            deployment = deployment.model_copy(update={"hub": self.settings.hub})
        own = {"rpc": self.settings.rpc or shared.rpc, "deployment": deployment}
        return shared.model_copy(update=own)

    def join(self, consortium: ConsortiumFile) -> None:
        consortium.save(self.path / CONSORTIUM)

    @property
    def generations(self) -> int:
        return len(list(takewhile(lambda n: ("signing", n) in self.vault, count())))

    def identity(self, generation: int) -> Identity:
        """Return one generation of keys, drawing it if it is the next one."""
        sender, signer = (self.vault.ensure((name, generation)) for name in ("sender", "signing"))
        return Identity(
            generation, Account.from_key(sender), Ed25519PrivateKey.from_private_bytes(signer)
        )

    @property
    def card(self) -> Card:
        """The card with the newest keys."""
        newest, settings = self.identity(self.generations - 1), self.settings
        key = newest.signer.public_key().public_bytes_raw()
        return Card(self.account, settings.role, settings.name, newest.sender.address, key)

    def lock(self, name: str) -> BaseFileLock:
        """A lock that all of this member's processes respect, and that dies with its holder."""
        return FileLock(self.path / f"{name}.lock", mode=0o600, is_singleton=True)

    @contextmanager
    def as_daemon(self) -> Iterator[None]:
        """Be this member's one daemon."""
        try:
            # A command that looks for a daemon holds this lock for a moment too.
            held = self.lock("daemon").acquire(timeout=1)
        except Timeout:
            raise Refused(f"{self.settings.name}'s daemon is already running.") from None
        with held:
            yield

    @property
    def has_daemon(self) -> bool:
        lock = self.lock("daemon")
        try:
            held_here = lock.is_locked
            with lock.acquire(blocking=False):
                return held_here
        except Timeout:
            return True

    @property
    def is_gone(self) -> bool:
        """Whether it has been deleted, or replaced by another, since it was opened."""
        try:
            return (self.path / DATABASE).stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def close(self) -> None:
        self.database.close()
