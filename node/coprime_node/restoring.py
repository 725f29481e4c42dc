"""Making a home again from a key backup, which may be older than what the ledger has seen."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from eth_account import Account
from web3 import Web3

from coprime_ledger import index
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State
from coprime_ledger.terms import Address, owned_id
from coprime_node import backup
from coprime_node.archive import holding
from coprime_node.archive.erasing import OwnErasure, handle_of
from coprime_node.archive.manifest import (
    has_manifest_key,
    retire_manifest_keys,
    stored_manifest,
)
from coprime_node.archive.patients import bar
from coprime_node.blocks.folder import FolderStore
from coprime_node.database import BACKED_UP, transaction
from coprime_node.disk import require_unused
from coprime_node.home import BLOCKS, CONSORTIUM, SETTINGS, Home
from coprime_node.key_file import KeyFile
from coprime_node.node import Duty, Node
from coprime_node.settings import ConsortiumFile, Settings
from coprime_node.studies import budget


@dataclass(frozen=True)
class Restored:
    name: str
    datasets: int
    lost_datasets: int
    """On the ledger, and made after the backup. Nothing can read them."""
    erased: int
    """Patients in the backup who have been erased since."""
    unknown_erasures: int
    """Of patients whom the backup never had."""
    charged: int
    """Approvals since the backup, which now count as spent."""
    shunned: int
    """Studies that were under way, and that this member will not answer."""


def restore(
    path: Path,
    source: Path,
    recovery_key: Path,
    connect: Callable[[str], Web3],
    changes: dict[str, object],
) -> Restored:
    """`changes` replace the settings in the backup. No key of an erased patient is ever written."""
    require_unused(path)
    with closing(backup.read(source, KeyFile.load(recovery_key).key)) as copy:
        files, secrets = (dict(copy.execute(f"SELECT * FROM {t}")) for t in ("files", "secrets"))
        settings = Settings.from_bytes(files[SETTINGS], "The backup's settings")
        settings = Settings.model_validate(settings.model_dump() | changes)
        consortium = ConsortiumFile.from_bytes(files[CONSORTIUM], "The backup's consortium file")
        web3 = connect(settings.rpc or consortium.rpc)
        state = index.in_memory(Ledger(web3, consortium.ledger)).sync()
        me = Account.from_key(secrets["sender/0"]).address
        erased, unknown = _apply_erasures(copy, secrets, state, me)
        _drop_unfinished(copy, secrets, state, me)

        home = Home.create(path, settings)
        try:
            with transaction(home.database):
                home.database.execute("DELETE FROM secrets")
                for name, secret in secrets.items():
                    home.vault[name,] = secret
                for table in BACKED_UP:
                    backup.copy_table(table, copy, home.database)
            home.account = me
            node = Node(home, web3, FolderStore(path / BLOCKS), consortium.ledger)
            restored = _catch_up(node, erased, unknown)
            # Until this is written, no daemon will run the home.
            home.join(consortium)
        except BaseException:
            for left in path.iterdir():
                shutil.rmtree(left) if left.is_dir() else left.unlink()
            raise
        finally:
            home.close()
    return restored


def duties(node: Node) -> Iterator[Duty]:
    """What the restore could not do, since manifests come through the daemon's block store."""
    if node.marks.get("restored", 0):
        yield Duty(b"", "finish the restore", partial(_read_manifests, node))


def _apply_erasures(
    copy: sqlite3.Connection, secrets: dict[str, bytes], state: State, me: Address
) -> tuple[int, int]:
    known = {
        owned_id(me, OwnErasure.from_bytes(record, "An erasure").handle)
        for (record,) in copy.execute("SELECT record FROM erasures")
    }
    later = {id_ for id_, erasure in state.erasures.items() if erasure.owner == me} - known
    erased = 0
    for name in [name for name in secrets if name.startswith("patient/")] if later else ():
        if (id_ := owned_id(me, handle := handle_of(secrets[name]))) in later:
            patient, erased = name.removeprefix("patient/"), erased + 1
            record = OwnErasure(handle=handle, time=state.erasures[id_].time)
            del secrets[name]
            copy.execute("DELETE FROM patients WHERE pseudonym = ?", [patient])
            copy.execute("INSERT INTO erasures VALUES (?, ?)", [patient, record.to_bytes()])
            copy.execute("INSERT OR IGNORE INTO barred VALUES (?)", [patient])
    return erased, len(later) - erased


def _drop_unfinished(
    copy: sqlite3.Connection, secrets: dict[str, bytes], state: State, me: Address
) -> None:
    """Whatever the ledger never heard of went with the disk, and released nothing."""
    seals = {id_ for id_, seal in state.seals.items() if not (seal.awaited or seal.ended)}
    approved = {id_ for id_, study in state.studies.items() if me in study.approvals}
    granted = {id_ for id_, grant in state.grants.items() if grant.commitment}
    done = approved | granted | state.standings.keys()
    columns = {"releases": "study", "signoffs": "subject", "disclosures": "subject"}
    for table, column in (columns | dict.fromkeys(["standings", "grants", "seals"], "id")).items():
        for (id_,) in copy.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall():
            if id_ not in (seals if table == "seals" else done):
                copy.execute(f"DELETE FROM {table} WHERE {column} = ?", [id_])
    ended = {f"custody/{id_.hex()}" for id_, seal in state.seals.items() if seal.ended}
    for name in [name for name in secrets if name.startswith("seal/") or name in ended]:
        del secrets[name]


def _catch_up(node: Node, erased: int, unknown: int) -> Restored:
    state = node.sync()
    own = [dataset for dataset in state.datasets.values() if dataset.owner == node.me]
    known = {id_ for (id_,) in node.database.execute("SELECT id FROM datasets")}
    readable = [d for d in own if d.id in known and has_manifest_key(node, d)]
    under_way = [
        (study.id,)
        for study in state.open_studies.values()
        if node.me in study.approvals or (node.me in study.seats and not study.unapproved)
    ]
    with transaction(node.database):
        for dataset in readable:
            holding.stage(node, dataset)
        for id_ in (ids := {dataset.id for dataset in readable}):
            if not state.is_retired(id_, state.latest[id_]):
                retire_manifest_keys(node, id_)
        node.database.executemany("INSERT OR IGNORE INTO shunned VALUES (?)", under_way)
        charged = budget.count_unrecorded(node)
        node.marks["restored"] = 1
    lost = len({dataset.id for dataset in own} - ids)
    return Restored(node.name, len(ids), lost, erased, unknown, charged, len(under_way))


def _read_manifests(node: Node) -> None:
    lost = 0
    for (id_,) in node.database.execute("SELECT id FROM datasets").fetchall():
        if latest := holding.latest_version(node, id_):
            manifest = stored_manifest(node, latest)
            bar(node, manifest.barred)
            lost += sum(("patient", entry.patient) not in node.vault for entry in manifest.entries)
    budget.apportion_unrecorded(node)
    node.marks["lost files"], node.marks["restored"] = lost, 0
