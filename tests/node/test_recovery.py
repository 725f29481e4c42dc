"""Faults: a node killed at every step, a full disk, a wrong encoder, and a stolen home."""

import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter
from itertools import count

import pytest

import coprime
from coprime import BadInput, Refused, Statistics, Unavailable
from coprime_ledger.embedded import EmbeddedChain
from coprime_ml.privacy import rho_of
from coprime_node import database
from coprime_node.blocks.folder import FolderStore
from coprime_node.flower import apps
from coprime_node.studies import budget
from coprime_rns import kernels

FEDERATED = {
    "method": "federated",
    "features": "pixels",
    "privacy": "exact",
    "settings": {"steps": 1, "calibration": {"centre_rounds": 1}},
}


def job(testnet, folder, acknowledge):
    """Add, seal, and run a study of each method, skipping whatever was acknowledged before."""
    owner, researcher = testnet.hospitals[0], testnet.researcher
    steps = {
        "add": lambda: owner.datasets.add(folder, "heads"),
        "seal": lambda: owner.datasets.seal("heads", features="pixels"),
        "propose": lambda: (
            researcher.studies.list() or researcher.studies.propose(["heads"], features="pixels")
        ),
        "approve": lambda: owner.studies.approve(*researcher.studies.list()),
        "reply": lambda: researcher.studies.wait(*researcher.studies.list()),
        "federate": lambda: (
            researcher.studies.list()[1:] or researcher.studies.propose(["heads"], **FEDERATED)
        ),
        "agree": lambda: owner.studies.approve(researcher.studies.list()[1], allow_exact=True),
        "rounds": lambda: researcher.studies.wait(researcher.studies.list()[1]),
    }
    for name, step in steps.items():
        if not (acknowledge / name).exists():
            step()
            (acknowledge / name).touch()


def doomed_job(root, folder, fatal):
    """Run in a child process, which is killed at the `fatal`-th moment around a lasting change."""
    moments = count()

    def moment(kind):
        if next(moments) == fatal:
            with (root / "deaths").open("a") as deaths:
                print(len(list((root / "acknowledged").iterdir())), kind, file=deaths)
            os.kill(os.getpid(), signal.SIGKILL)

    def around(kind, function):
        def watched(*arguments):
            moment(kind)
            result = function(*arguments)
            moment(kind)
            return result

        return watched

    def connect(path, connect=database.connect):
        connection, changes = connect(path), [0]

        def on_statement(sql):
            if sql == "COMMIT" and connection.total_changes > changes[0]:
                changes[0] = connection.total_changes
                moment("commit")

        connection.set_trace_callback(on_statement)
        return connection

    def content(payload, content=apps._content):
        if not payload.startswith(b"{"):
            with (root / "replies").open("a") as replies:
                print(payload[:64].hex(), file=replies)
        return content(payload)

    database.connect, apps._content = connect, around("message", content)
    EmbeddedChain._append = around("transaction", EmbeddedChain._append)
    FolderStore.write = around("block", FolderStore.write)
    with coprime.Testnet.open(root / "net") as testnet:
        job(testnet, folder, root / "acknowledged")


def progress(root):
    """All that a restart would find, apart from loose blocks and the claims on them."""
    homes = map(sqlite3.connect, sorted(root.glob("net/*/node.db")))
    dumps = [line for home in homes for line in home.iterdump() if '"claims"' not in line]
    return dumps, (root / "net" / "chain.jsonl").read_text()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_job_finishes_although_it_is_killed_at_every_step(tmp_path, scans):
    folder = scans.select(dict.fromkeys(sorted(scans.patients)[:12], "train"))
    coprime.Testnet.create(tmp_path / "net").close()
    (tmp_path / "acknowledged").mkdir()
    rho_of(4)
    # Each life ends a little later than the last, until one leaves something behind.
    stride, fatal = random.Random(0), 0
    for _ in range(300):
        before = progress(tmp_path)
        life = multiprocessing.get_context("fork").Process(
            None, doomed_job, None, (tmp_path, folder, fatal)
        )
        life.start()
        life.join()
        if life.exitcode != -signal.SIGKILL:
            break
        fatal = (0 if progress(tmp_path) != before else fatal) + stride.randint(3, 9)
    assert life.exitcode == 0

    deaths = [line.split() for line in (tmp_path / "deaths").read_text().splitlines()]
    assert len(deaths) >= 50
    assert {step for step, _ in deaths} >= set("0147")
    assert {kind for _, kind in deaths} == {"commit", "transaction", "block", "message"}
    sent = (tmp_path / "replies").read_text().split()
    assert (len(set(sent)), len(sent) > 9) == (9, True), "three rounds in all, each answered once"
    with coprime.Testnet.open(tmp_path / "net") as testnet:
        owner = testnet.hospitals[0]
        assert set(budget.spent(testnet._embedded.nodes[owner.name]).values()) == {rho_of(4)}
        with testnet.without_blocks(owner):
            assert Counter(owner.datasets.files("heads")) == Counter(owner.datasets.preview(folder))
        assert (
            owner.datasets.show("heads").version,
            len(owner.datasets.details("heads").seals),
        ) == (1, 1)
        large = [
            block for block in (owner.home / "blocks").iterdir() if block.stat().st_size > 30_000
        ]
        assert len(large) == 2, "one share and one block of sealed rows, and nothing left over"
        # Masks that failed to cancel would leave entries in the millions.
        model, head = map(testnet.researcher.studies.result, testnet.researcher.studies.list())
        exact = Statistics.of_rows(owner.datasets.examples("heads", "train", features="pixels"))
        assert abs(model.statistics.sums - exact.sums).max() < 12
        assert 0 < abs(head.head.weights).max() < 100
        assert coprime.audit.verify(testnet.ledger, testnet.fingerprint).ok


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk takes root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("victim", ["hospital-1", "hospital-2"], ids=["owner", "holder"])
def test_a_full_disk_is_named_and_loses_nothing(tmp_path, small_disk, scans, victim):
    coprime.Testnet.create(net := tmp_path / "net").close()
    shutil.copytree(net / "keys", small_disk / "keys")
    (net / victim).symlink_to(shutil.move(net / victim, small_disk))
    (done := tmp_path / "acknowledged").mkdir()
    with coprime.Testnet.open(net) as testnet:
        causes = []
        # The disk is full at first, and then there is a little more room at each try.
        for room in range(0, 8 << 20, 300_000):
            (filler := small_disk / "filler").unlink(missing_ok=True)
            filler.write_bytes(bytes(max(0, shutil.disk_usage(small_disk).free - room)))
            try:
                job(testnet, scans, done)
                break
            except (Unavailable, OSError, sqlite3.OperationalError) as error:
                causes.append(f"{error} {testnet.member(victim).status()}")
        assert (done / "rounds").exists()
        assert len(causes) >= 3
        assert all("No space left" in cause or "disk is full" in cause for cause in causes)
        owner = testnet.hospitals[0]
        with testnet.without_blocks(testnet.hospitals[2]):
            assert Counter(owner.datasets.files("heads")) == Counter(owner.datasets.preview(scans))
        assert set(budget.spent(testnet._embedded.nodes[owner.name]).values()) == {rho_of(4)}


@pytest.mark.parametrize("loop", ["encoder", "adder"])
def test_a_node_with_a_wrong_encoder_does_not_start(tmp_path, monkeypatch, loop):
    right = getattr(kernels, loop)
    monkeypatch.setattr(kernels, loop, lambda n, *rest: right(n + (n == 16), *rest))
    with pytest.raises(Refused, match=r"will not start.*n=16"):
        coprime.Testnet.create(tmp_path / "net")


def test_a_testnet_opens_in_one_place_at_a_time_and_homes_are_private(testnet):
    with pytest.raises(Refused, match="already open"):
        coprime.Testnet.open(testnet.researcher.home.parent)
    for path in testnet.researcher.home, *testnet.researcher.home.iterdir():
        assert path.stat().st_mode & 0o077 == 0


def test_a_home_gives_away_no_key_and_opens_only_with_its_own_key_file(testnet, nodes, datasets):
    node = nodes["hospital-1"]
    stored = b"".join(path.read_bytes() for path in node.home.path.iterdir() if path.is_file())
    names = [name for (name,) in node.database.execute("SELECT name FROM secrets")]
    keys = [node.vault[tuple(name.split("/"))] for name in names if "manifest" not in name]
    assert len(keys) > 25
    assert not any(key in stored or key.hex().encode() in stored for key in keys)

    key_file = testnet.hospitals[0].key_file
    assert not key_file.is_relative_to(node.home.path)
    shutil.copy(testnet.researcher.key_file, key_file)
    with pytest.raises(BadInput, match="is not the key file of"):
        coprime.Member.open(node.home.path)
    key_file.unlink()
    with pytest.raises(BadInput, match="is missing"):
        coprime.Member.open(node.home.path)
