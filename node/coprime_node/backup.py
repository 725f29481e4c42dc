"""The key backup: a copy of what only this home knows, encrypted to a key that it does not keep."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from coprime_ledger.errors import BadInput
from coprime_node.crypto import cipher
from coprime_node.crypto.envelopes import SUITE, public_half
from coprime_node.crypto.tags import Tag
from coprime_node.database import BACKED_UP, FORMAT, transaction
from coprime_node.disk import remove_partial, write_atomically
from coprime_node.home import CONSORTIUM, SETTINGS
from coprime_node.key_file import ensure_key
from coprime_node.node import Duty, Node
from coprime_node.vault import ONE_TIME

HEADER = b"coprime key backup 1\n"
WRAPPED_KEY_BYTES = 80


def destination(node: Node) -> Path | None:
    return Path(os.fsdecode(path)) if (path := node.marks.get("backup", b"")) else None


def start(node: Node, path: Path, recovery_key: Path) -> None:
    """Keep a backup at this path from now on. The recovery key is drawn if there is none."""
    path, recovery_key = path.resolve(), recovery_key.resolve()
    if any(place.is_relative_to(node.home.path) for place in (path, recovery_key)):
        raise BadInput("A backup and its recovery key must be outside the home.")
    if len({path, recovery_key, node.home.key_file}) < 3:
        raise BadInput("The backup, the recovery key and the home's key file are three files.")
    if path.exists() and path != destination(node):
        raise BadInput(
            f"{path} exists, and may be a backup that is needed.", hint="Name a new file."
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    public = public_half(ensure_key(recovery_key))
    with node.home.lock("backup"):
        with transaction(node.database):
            node.marks["backup"], node.marks["recovery"] = os.fsencode(path), public
            node.marks["backed up"] = ""
        refresh(node)


def refresh(node: Node) -> None:
    """Write the backup, if there is one and anything in it has changed."""
    with node.home.lock("backup"):
        if (path := destination(node)) is None or _is_current(node):
            return
        with closing(sqlite3.connect(":memory:")) as copy:
            with transaction(node.database):
                revision = _revision(node)
                _snapshot(node, copy)
            image, key = copy.serialize(), cipher.new_key()
        to = X25519PublicKey.from_public_bytes(node.marks.get("recovery", b""))
        wrapped = SUITE.encrypt(key, to, info=Tag.BACKUP.context())
        remove_partial(path.parent, f"{path.name}-")
        write_atomically(path, HEADER + wrapped + cipher.encrypt(key, image, Tag.BACKUP.context()))
        node.marks["backed up"], node.marks["backup time"] = revision, time.time()


def read(path: Path, recovery_key: bytes) -> sqlite3.Connection:
    """A database in memory, with the tables that are backed up, `secrets` and `files`."""
    with path.open("rb") as file:
        if file.read(len(HEADER)) != HEADER:
            raise BadInput(f"{path} is not a key backup that this version of Coprime can read.")
        try:
            secret = X25519PrivateKey.from_private_bytes(recovery_key)
            key = SUITE.decrypt(file.read(WRAPPED_KEY_BYTES), secret, info=Tag.BACKUP.context())
        except (InvalidTag, ValueError):
            raise BadInput(f"{path} is damaged, or has another recovery key.") from None
        image = cipher.decrypt(key, file.read(), Tag.BACKUP.context(), str(path))
    (copy := sqlite3.connect(":memory:")).deserialize(image)
    if (found := copy.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise BadInput(f"{path} has format {found}, not {FORMAT}.", hint="Upgrade Coprime.")
    return copy


def duties(node: Node) -> Iterator[Duty]:
    if destination(node) and not _is_current(node):
        yield Duty(b"", "refresh the key backup", partial(refresh, node))


def copy_table(table: str, source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    rows = source.execute(f"SELECT * FROM {table}")
    target.executemany(
        f"INSERT INTO {table} VALUES ({','.join('?' * len(rows.description))})", rows
    )


def _is_current(node: Node) -> bool:
    path = destination(node)
    return node.marks.get("backed up", "") == _revision(node) and bool(path and path.exists())


def _files(node: Node) -> dict[str, bytes]:
    return {name: (node.home.path / name).read_bytes() for name in (SETTINGS, CONSORTIUM)}


def _revision(node: Node) -> str:
    digest = hashlib.sha256(b"".join(_files(node).values())).hexdigest()
    return f"{node.marks.get('changes', 0)}/{digest}"


def _snapshot(node: Node, copy: sqlite3.Connection) -> None:
    copy.execute(f"PRAGMA user_version = {FORMAT}")
    for table in BACKED_UP:
        query = "SELECT sql FROM sqlite_schema WHERE name = ?"
        copy.execute(node.database.execute(query, [table]).fetchone()[0])
        copy_table(table, node.database, copy)
    secrets = {
        name: node.vault[name,] for name in node.vault.names() if not name.startswith(ONE_TIME)
    }
    for table, rows in {"secrets": secrets, "files": _files(node)}.items():
        copy.execute(f"CREATE TABLE {table} (name TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT")
        copy.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows.items())
    copy.commit()
