"""A member's folder: its settings, its database and its identity."""

from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eth_account import Account
from eth_account.signers.local import LocalAccount
from filelock import BaseFileLock, FileLock
from pydantic import Field

from coprime_ledger.errors import BadInput
from coprime_ledger.terms import Card, Consortium, Role
from coprime_ml.privacy import MAX_EPSILON, MIN_EPSILON
from coprime_node import database
from coprime_node.disk import write_atomically
from coprime_node.records import Record
from coprime_node.vault import Vault

SETTINGS, DATABASE, BLOCKS = "node.json", "node.db", "blocks"


class Settings(Record):
    name: str
    role: Role
    consortium: Consortium | None = None
    lifetime_epsilon: float = Field(default=8.0, ge=MIN_EPSILON, le=MAX_EPSILON)
    """The most that all private studies together may learn about one patient."""


class Home:
    def __init__(self, path: Path) -> None:
        if not (path / SETTINGS).is_file():
            raise BadInput(f"{path} is not a member's home: it has no {SETTINGS}.")
        self.path = path
        self.settings = Settings.from_bytes((path / SETTINGS).read_bytes(), str(path / SETTINGS))
        self.database = database.connect(path / DATABASE)
        self.vault = Vault(self.database)
        self.account: LocalAccount = Account.from_key(self.vault.ensure(("account",)))
        self.signer = Ed25519PrivateKey.from_private_bytes(self.vault.ensure(("signing",)))

    @classmethod
    def create(cls, path: Path, settings: Settings) -> Self:
        path.mkdir(mode=0o700, parents=True)
        (path / BLOCKS).mkdir(mode=0o700)
        database.create(path / DATABASE)
        write_atomically(path / SETTINGS, _readable(settings))
        return cls(path)

    @property
    def card(self) -> Card:
        key = self.signer.public_key().public_bytes_raw()
        return Card(self.account.address, self.settings.role, self.settings.name, key)

    def join(self, consortium: Consortium) -> None:
        self.settings = self.settings.model_copy(update={"consortium": consortium})
        write_atomically(self.path / SETTINGS, _readable(self.settings))

    def lock(self, name: str) -> BaseFileLock:
        """A lock that all of this member's processes respect, and that dies with its holder."""
        return FileLock(self.path / f"{name}.lock", mode=0o600, is_singleton=True)

    def close(self) -> None:
        self.database.close()


def _readable(settings: Settings) -> bytes:
    return settings.model_dump_json(indent=2).encode() + b"\n"
