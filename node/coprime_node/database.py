"""A node's SQLite database."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
-- `staged` while this node still keeps the other holders' shares for them to fetch.
CREATE TABLE versions (
    dataset BLOB NOT NULL, number INTEGER NOT NULL, record BLOB NOT NULL, staged INTEGER NOT NULL,
    PRIMARY KEY (dataset, number)
) STRICT;
-- The staging journals whose blocks a version or a seal now refers to.
CREATE TABLE kept (token BLOB PRIMARY KEY) STRICT;
CREATE TABLE inbox (file BLOB PRIMARY KEY, dataset BLOB NOT NULL, record BLOB NOT NULL) STRICT;
CREATE TABLE features (
    file BLOB NOT NULL, extractor TEXT NOT NULL, ciphertext BLOB NOT NULL,
    PRIMARY KEY (file, extractor)
) STRICT;

CREATE TABLE seals (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
CREATE TABLE approvals (
    study BLOB NOT NULL, position INTEGER NOT NULL, seal BLOB NOT NULL,
    PRIMARY KEY (study, position)
) STRICT;
CREATE TABLE standings (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- Who approved each study or standing approval.
CREATE TABLE signoffs (subject BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- A row for each patient of each study or standing approval. `rho` is 0 for an exact study.
CREATE TABLE releases (
    study BLOB NOT NULL, patient TEXT NOT NULL, contribution BLOB NOT NULL, rho INTEGER NOT NULL,
    PRIMARY KEY (study, patient)
) STRICT;
-- The public halves of one-time keys, which outlive their secrets.
CREATE TABLE offers (context BLOB PRIMARY KEY, key BLOB NOT NULL) STRICT;
CREATE TABLE replies (study BLOB PRIMARY KEY, inputs BLOB NOT NULL, envelope BLOB NOT NULL) STRICT;
CREATE TABLE waits (study BLOB PRIMARY KEY, since REAL NOT NULL) STRICT;
CREATE TABLE models (study BLOB PRIMARY KEY, salt BLOB NOT NULL, model BLOB NOT NULL) STRICT;

CREATE TABLE decisions (
    kind TEXT NOT NULL, subject BLOB NOT NULL, contract TEXT NOT NULL, call BLOB NOT NULL,
    PRIMARY KEY (kind, subject)
) STRICT;
CREATE TABLE problems (subject BLOB NOT NULL, message TEXT NOT NULL) STRICT;
"""


def create(path: Path) -> None:
    path.touch(mode=0o600)
    database = sqlite3.connect(path)
    database.executescript(
        f"BEGIN; {index.SCHEMA} {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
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
