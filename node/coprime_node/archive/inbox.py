"""Where pushed images wait for their labels: de-identified, and under their patient's key."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coprime_ledger.errors import BadInput
from coprime_node.archive.files import patient_key
from coprime_node.archive.patients import erased_among
from coprime_node.crypto import cipher
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.disk import write_atomically
from coprime_node.intake.cleaned import Cleaned
from coprime_node.node import Node
from coprime_node.records import Record

FOLDER = "inbox"


class Arrival(Record):
    file: bytes
    patient: str
    keys: tuple[bytes, ...]
    about: Cleaned
    """All but its data."""


def receive(
    node: Node, dataset: bytes, patient: str, cleaned: Cleaned, keys: tuple[bytes, ...]
) -> None:
    """The file and its key are on the disk when this returns. Sending it twice stores it once."""
    with node.home.lock("inbox"):
        if erased_among(node, [patient]):
            raise BadInput("Its patient has been erased.")
        key = node.vault.ensure(("patient", cleaned.patient))
        file = Tag.INBOX.derive(key, dataset, cleaned.identity)
        about, context = replace(cleaned, data=b""), Tag.INBOX.context(file)
        arrival = Arrival(file=file, patient=cleaned.patient, keys=keys, about=about)
        ciphertext = cipher.encrypt(Tag.INBOX.derive(key, file), cleaned.data, context)
        _path(node, arrival).parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(_path(node, arrival), ciphertext)
        with transaction(node.database):
            row = file, dataset, arrival.patient, arrival.to_bytes()
            node.database.execute("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?)", row)


def listing(node: Node, name: str) -> list[Arrival]:
    """By name, so that what was pushed to a withdrawn dataset goes to its successor."""
    query = "SELECT record FROM inbox JOIN datasets ON id = dataset WHERE name = ?"
    rows = node.database.execute(query, [name]).fetchall()
    return [Arrival.from_bytes(record, "An inbox record") for (record,) in rows]


def count_of(node: Node, patient: str) -> int:
    query = "SELECT COUNT(*) FROM inbox WHERE patient = ?"
    return int(node.database.execute(query, [patient]).fetchone()[0])


def waiting(node: Node) -> dict[str, int]:
    """How many images wait, by the name of their dataset."""
    query = "SELECT name, COUNT(*) FROM inbox JOIN datasets ON id = dataset GROUP BY name"
    return dict(node.database.execute(query))


def read(node: Node, arrival: Arrival) -> Cleaned:
    key = Tag.INBOX.derive(patient_key(node, arrival.patient), arrival.file)
    ciphertext, context = _path(node, arrival).read_bytes(), Tag.INBOX.context(arrival.file)
    return replace(arrival.about, data=cipher.decrypt(key, ciphertext, context, "An inbox file"))


def remove(node: Node, arrivals: Iterable[Arrival]) -> None:
    """The rows go first, so that a crash leaves no row without its file."""
    with node.home.lock("inbox"):
        with transaction(node.database):
            gone = [(arrival.file,) for arrival in arrivals]
            node.database.executemany("DELETE FROM inbox WHERE file = ?", gone)
        kept = {file.hex() for (file,) in node.database.execute("SELECT file FROM inbox")}
        for path in (node.home.path / FOLDER).glob("*"):
            if path.name not in kept:
                path.unlink()


def _path(node: Node, arrival: Arrival) -> Path:
    return node.home.path / FOLDER / arrival.file.hex()
