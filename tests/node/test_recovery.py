import errno
from collections import Counter
from itertools import count

import pytest

import coprime
from coprime import Refused, Statistics, Unavailable
from coprime_ledger.contract import Sender
from coprime_ml.privacy import rho_of
from coprime_node.blocks import FolderStore
from coprime_node.studies import budget
from coprime_rns import kernels


class Killed(BaseException):
    pass


def test_a_job_finishes_although_it_is_killed_around_every_transaction(
    tmp_path, scans, monkeypatch
):
    folder = scans.select(dict.fromkeys(sorted(scans.patients)[:12], "train"))
    coprime.Testnet.create(tmp_path / "net").close()
    send, turn = Sender.send, count()

    def dying(*arguments):
        """Every transaction is cut off once just before it is sent, and once just after."""
        if next(turn) % 2:
            send(*arguments)
        raise Killed

    def job(testnet):
        owner, researcher = testnet.hospitals[0], testnet.researcher
        owner.datasets.add(folder, "heads")
        state = testnet._embedded.nodes[owner.name].sync()
        if not state.studies:
            researcher.studies.propose(["heads"], features="pixels")
        (study,) = state.studies.values()
        if study.unapproved:
            owner.studies.approve(study.id.hex())
        return researcher.studies.result(study.id.hex())

    monkeypatch.setattr(Sender, "send", dying)
    for restarts in range(100):
        with coprime.Testnet.open(tmp_path / "net") as testnet:
            try:
                model = job(testnet)
            except Killed:
                continue
            owner = testnet.hospitals[0]
            assert restarts == 2 * 22
            assert set(budget.spent(testnet._embedded.nodes[owner.name]).values()) == {rho_of(4)}
            assert Counter(owner.datasets.files("heads")) == Counter(owner.datasets.preview(folder))
            # Masks that failed to cancel would leave entries of 2^47 or so.
            exact = Statistics.of_rows(owner.datasets.examples("heads", "train", features="pixels"))
            assert abs(model.statistics.sums - exact.sums).max() < 12
            assert coprime.audit.verify(testnet.ledger, testnet.fingerprint).ok
            return
    pytest.fail("The job never finished.")


def test_a_holder_with_a_full_disk_gives_no_receipt_until_it_has_room(testnet, scans, monkeypatch):
    write = FolderStore._write

    def full(store, cid, block):
        if "hospital-2" in store.folder.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(store, cid, block)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "_write", full)
        with pytest.raises(Unavailable, match="receipt from hospital-2"):
            testnet.hospitals[0].datasets.add(scans, "heads")
    assert testnet.hospitals[0].datasets.add(scans, "heads").dataset.stored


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
