"""Seven hospitals and 3-of-5: loss is survived, found and repaired, all without a key."""

import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import combinations

import pytest

import coprime
from coprime import Refused, Unavailable
from coprime_ledger.terms import Version
from coprime_node.archive.holding import own_shares
from coprime_node.blocks.store import cid_text


@pytest.fixture
def testnet(tmp_path):
    with coprime.Testnet.create(tmp_path / "net", hospitals=7) as testnet:
        yield testnet


@pytest.fixture
def owner(testnet):
    return testnet.hospitals[0]


@pytest.fixture
def holders(testnet, owner, scans):
    return list(map(testnet.member, owner.datasets.add(scans, "heads").dataset.holders))


def lose(member):
    shutil.rmtree(member.home / "blocks")


def corrupt(member):
    for block in (member.home / "blocks").iterdir():
        block.write_bytes(block.read_bytes()[::-1])


def is_whole(owner, scans):
    return Counter(owner.datasets.files("heads")) == Counter(owner.datasets.preview(scans))


def test_any_two_holders_can_be_lost_or_corrupted_and_repair_brings_back_five(
    testnet, owner, holders, scans
):
    expected = Counter(owner.datasets.preview(scans))
    for first, second in combinations(holders, 2):
        lose(first)
        corrupt(second)
        assert Counter(owner.datasets.files("heads")) == expected
        found = testnet.researcher.datasets.check("heads")
        assert (found.margin, found.healthy) == (0, False)
        assert [h.name for h in found.holders if not h.intact] == [first.name, second.name]
        # Any holder can ask, and the owner and its keys take no part.
        asking = next(holder for holder in holders[1:] if holder not in (first, second))
        with ExitStack() as stack:
            if owner.name not in (first.name, second.name):
                stack.enter_context(testnet.paused(owner))
            assert asking.datasets.repair("heads").margin == 2
    assert coprime.audit.verify(testnet.ledger).ok


def test_three_lost_holders_are_named_and_no_partial_file_is_written(owner, holders, tmp_path):
    lose(holders[1]), corrupt(holders[2]), lose(holders[4])
    names = ", ".join(holders[seat].name for seat in (1, 2, 4))
    with pytest.raises(Unavailable, match=f"{names} are missing or damaged"):
        owner.datasets.get("heads", tmp_path / "out" / "heads")
    assert not list((tmp_path / "out").iterdir())
    assert owner.datasets.check("heads").margin == -1
    with pytest.raises(Unavailable, match=f"Too few shares.*{names}"):
        owner.datasets.repair("heads")


def test_the_daemons_find_and_mend_loss_by_themselves(testnet, nodes, owner, holders, pass_days):
    testnet.settle()
    lose(holders[1])
    testnet.settle()
    assert owner.datasets.check("heads").margin == 1, "no check is due yet"
    pass_days(1.1)
    testnet.settle()
    assert owner.datasets.check("heads").healthy
    told = [e.text for e in coprime.audit.log(testnet.ledger) if e.event == "LossReported"]
    assert [f"that {holders[1].name} failed" in text for text in told] == [True]

    # No challenge asks for a manifest, so only the holder's own weekly check can find this.
    (dataset,) = nodes[owner.name].state.datasets.values()
    block = holders[2].home / "blocks" / cid_text(dataset.version.manifest)
    intact = block.read_bytes()
    block.write_bytes(intact[:-1])
    pass_days(7)
    testnet.settle()
    assert block.read_bytes() == intact


def test_a_suspended_or_absent_holders_seat_is_taken(testnet, owner, holders, scans, pass_days):
    for voter in testnet.hospitals[:4]:
        voter.members.propose_suspension(holders[1].name)
    lose(holders[1]), lose(holders[2])
    with testnet.paused(owner), testnet.offline(holders[2]):
        testnet.settle()
        assert holders[1].name not in owner.datasets.show("heads").holders
        for days in 1.1, 3.1:
            assert holders[2].name in owner.datasets.show("heads").holders
            pass_days(days)
            testnet.settle()
        now = list(map(testnet.member, owner.datasets.show("heads").holders))
        assert holders[2].name not in [holder.name for holder in now]
        assert owner.datasets.check("heads").healthy
        lose(now[0]), lose(now[3])
        assert is_whole(owner, scans)
    assert coprime.audit.verify(testnet.ledger).ok


def test_the_owner_replaces_a_holder_which_then_deletes_its_shares(testnet, owner, holders):
    with pytest.raises(Refused, match="Only the owner replaces"):
        holders[1].datasets.repair("heads", replace=[holders[2].name])
    with pytest.raises(Refused, match="Too few other"):
        owner.datasets.repair("heads", replace=[holder.name for holder in holders[2:]])
    assert owner.datasets.repair("heads", replace=[holders[2].name]).healthy
    testnet.settle()
    assert not list((holders[2].home / "blocks").iterdir())


def test_a_member_cannot_have_anothers_shares_deleted_by_listing_them_as_its_own(
    testnet, nodes, owner, holders
):
    careless = nodes[holders[1].name]
    (theirs,) = careless.sync().datasets.values()
    careless.ledger.datasets.register(bytes(32), 1, theirs.version)
    testnet.settle()
    empty = careless.store.put_blob(b"")
    blank = Version(empty, empty, 3, theirs.version.holders, (empty,) * 5)
    careless.ledger.datasets.register(bytes(32), 2, blank)
    careless.ledger.datasets.notice_erasure(bytes(32), {list(careless.sync().latest)[1]: 1})
    testnet.settle()
    (erasure,) = careless.sync().erasures.values()
    assert not erasure.awaited
    assert all(map(careless.store.has, own_shares(careless, theirs)))
    assert owner.datasets.check("heads").healthy
