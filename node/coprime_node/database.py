"""A node's SQLite database."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from coprime_ledger import index
from coprime_ledger.errors import BadInput

FORMAT = 1
BUSY_SECONDS = 60

SCHEMA = """
CREATE TABLE secrets (name TEXT PRIMARY KEY, ciphertext BLOB NOT NULL) STRICT;

CREATE TABLE patients (pseudonym TEXT PRIMARY KEY, split TEXT NOT NULL) STRICT;
-- `source` is a keyed hash of the folder's path, by which a dataset with no given name is found.
CREATE TABLE datasets (
    id BLOB PRIMARY KEY, handle BLOB NOT NULL, name TEXT NOT NULL, source BLOB NOT NULL
) STRICT;
CREATE TABLE versions (
    dataset BLOB NOT NULL, number INTEGER NOT NULL, record BLOB NOT NULL,
    PRIMARY KEY (dataset, number)
) STRICT;
CREATE TABLE claimants (subject BLOB PRIMARY KEY, whole REAL NOT NULL) STRICT;
CREATE TABLE claims (
    subject BLOB NOT NULL, cid BLOB NOT NULL, PRIMARY KEY (subject, cid)
) STRICT, WITHOUT ROWID;
CREATE INDEX claims_by_cid ON claims (cid);
CREATE TABLE inbox (
    file BLOB PRIMARY KEY, dataset BLOB NOT NULL, patient TEXT NOT NULL, record BLOB NOT NULL
) STRICT;
CREATE TABLE erasures (patient TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- The pseudonyms under which an erased patient could arrive again.
CREATE TABLE barred (pseudonym TEXT PRIMARY KEY) STRICT;
CREATE TABLE grants (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- A row for each patient of each grant.
CREATE TABLE disclosures (
    subject BLOB NOT NULL, patient TEXT NOT NULL, PRIMARY KEY (subject, patient)
) STRICT;
CREATE TABLE features (
    file BLOB NOT NULL, extractor TEXT NOT NULL, patient TEXT NOT NULL, ciphertext BLOB NOT NULL,
    PRIMARY KEY (file, extractor)
) STRICT;

CREATE TABLE seals (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
CREATE TABLE approvals (
    study BLOB NOT NULL, position INTEGER NOT NULL, seal BLOB NOT NULL,
    PRIMARY KEY (study, position)
) STRICT;
CREATE TABLE standings (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- Who approved each study, standing approval or grant.
CREATE TABLE signoffs (subject BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- A row for each patient of each study or standing approval. `rho` is 0 for an exact study.
CREATE TABLE releases (
    study BLOB NOT NULL, patient TEXT NOT NULL, contribution BLOB NOT NULL, rho INTEGER NOT NULL,
    PRIMARY KEY (study, patient)
) STRICT;
-- The public halves of one-time keys, which outlive their secrets.
CREATE TABLE offers (context BLOB PRIMARY KEY, key BLOB NOT NULL) STRICT;
-- How this hospital applies each study that it has approved.
CREATE TABLE selections (study BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
CREATE TABLE replies (
    study BLOB NOT NULL, round INTEGER NOT NULL, inputs BLOB NOT NULL, envelope BLOB NOT NULL,
    PRIMARY KEY (study, round)
) STRICT;
-- Studies that were under way when this home was restored.
CREATE TABLE shunned (study BLOB PRIMARY KEY) STRICT;
-- A recipient's checkpoint: the request of the round in hand, and since when it has waited.
CREATE TABLE rounds (study BLOB PRIMARY KEY, request BLOB, since REAL NOT NULL) STRICT;
CREATE TABLE results (study BLOB PRIMARY KEY, commitment BLOB NOT NULL, cid BLOB NOT NULL) STRICT;

CREATE TABLE decisions (
    kind TEXT NOT NULL, subject BLOB NOT NULL, contract TEXT NOT NULL, call BLOB NOT NULL,
    PRIMARY KEY (kind, subject)
) STRICT;
CREATE TABLE problems (subject BLOB NOT NULL, message TEXT NOT NULL) STRICT;
CREATE TABLE marks (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT;
INSERT INTO marks VALUES ('changes', 0);
"""

BACKED_UP = (
    *("patients", "datasets", "erasures", "barred", "grants", "disclosures", "seals"),
    *("standings", "signoffs", "releases", "shunned", "decisions"),
)
"""With the secrets, these hold what neither the ledger nor the block stores could give back."""

TRIGGERS = "".join(
    f"""CREATE TRIGGER {table}_{change} AFTER {change} ON {table}
        BEGIN UPDATE marks SET value = value + 1 WHERE name = 'changes'; END;"""
    for table in ("secrets", *BACKED_UP)
    for change in ("insert", "update", "delete")
)

V = TypeVar("V", bytes, str, int, float)


def create(path: Path) -> None:
    path.touch(mode=0o600)
    database = sqlite3.connect(path)
    database.executescript(
        f"BEGIN; {index.SCHEMA} {SCHEMA} {TRIGGERS} PRAGMA user_version = {FORMAT}; COMMIT;"
    )
    database.close()


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", BUSY_SECONDS, uri=True)
    # Destroying a key must leave no copy of it in a free page. A write-ahead log would keep one.
    database.execute("PRAGMA secure_delete = ON")
    if (found := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        database.close()
        raise BadInput(f"{path} has format {found}, not {FORMAT}.", hint="Upgrade Coprime.")
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Read and then write, with no other process writing in between. May be nested."""
    if database.in_transaction:
        yield
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


class Marks:
    """Single values by name: where a long job has got to, or when one was last done."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, name: str, default: V) -> V:
        row = self._database.execute("SELECT value FROM marks WHERE name = ?", [name]).fetchone()
        return cast(V, row[0]) if row else default

    def __setitem__(self, name: str, value: bytes | str | float) -> None:
        with transaction(self._database):
            self._database.execute("REPLACE INTO marks VALUES (?, ?)", [name, value])
