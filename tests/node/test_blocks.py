import os
from contextlib import ExitStack
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coprime import BadInput, Unavailable
from coprime_node.archive.segments import SHARE_BYTES, SegmentReader, SegmentWriter
from coprime_node.blocks.folder import FolderStore
from coprime_node.blocks.kubo import KuboStore
from coprime_node.blocks.store import MAX_BLOCK, cid_of, cid_text
from coprime_node.service import kubo
from coprime_node.service.processes import Supervisor
from coprime_node.settings import HostPort
from tests.conftest import eventually


@pytest.fixture(scope="module")
def swarm(tmp_path_factory):
    """Three Kubo nodes in a private swarm, and the folders that their blocks are in."""
    folder, key, stores = tmp_path_factory.mktemp("swarm"), os.urandom(32), []
    with ExitStack() as stack:
        for name in "abc":
            supervisor = stack.enter_context(Supervisor(folder / f"{name}-logs"))
            kubo.start_at(supervisor, folder / name, key, HostPort("127.0.0.1", 0), "token")
            stores.append(store := KuboStore((folder / name / "api").read_text, "token"))
            store.folder, store.fetch_seconds = folder / name / "blocks", 1.5
        peers = dict(eventually(store.addresses) for store in stores)
        for store in stores:
            store.peer_with({p: a for p, a in peers.items() if p != store.addresses()[0]})
        yield stores


@pytest.fixture(params=["folder", "kubo"])
def stores(request, tmp_path):
    if request.param == "kubo":
        return request.getfixturevalue("swarm")
    folders = [tmp_path / name for name in "abc"]
    return [FolderStore(folder, lambda: folders) for folder in folders]


def on_disk(store, block):
    files = [path for path in store.folder.rglob("*") if path.is_file()]
    return [path for path in files if path.read_bytes() == block]


def test_a_block_has_the_cid_that_ipfs_gives_it(stores):
    cid = cid_text(stores[0].put(b"hello world"))
    assert cid == "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"


def test_reading_a_peers_block_keeps_no_copy_and_pinning_does(stores):
    cid = stores[0].put(block := os.urandom(MAX_BLOCK))
    assert stores[1].get(cid) == block
    assert (stores[1].has(cid), on_disk(stores[1], block)) == (False, [])
    stores[1].pin([cid])
    stores[0].remove(cid)
    assert (stores[1].has(cid), stores[0].has(cid), on_disk(stores[0], block)) == (True, False, [])
    assert stores[2].get(cid) == block


def test_a_block_that_nobody_has_gives_an_error_and_no_long_wait(stores):
    for ask in stores[0].get, lambda cid: stores[0].pin([cid]):
        with pytest.raises(Unavailable, match="No member within reach"):
            ask(os.urandom(32))


@pytest.mark.parametrize("kept", [slice(None, None, -1), slice(50)], ids=["changed", "cut short"])
def test_a_damaged_block_gives_another_copy_or_an_error(stores, kept):
    blocks = os.urandom(100), os.urandom(100)
    copied, only = map(stores[0].put, blocks)
    stores[1].pin([copied])
    for block in blocks:
        on_disk(stores[0], block)[0].write_bytes(block[kept])
    assert stores[0].get(copied) == blocks[0]
    for reader in stores[2], stores[0]:
        with pytest.raises(Unavailable, match=cid_text(only)):
            reader.get(only)


def test_a_blob_that_lacks_a_later_block_is_never_returned_short(stores):
    root = stores[0].put_blob(data := os.urandom(2 * MAX_BLOCK))
    stores[0].remove(cid_of(data[MAX_BLOCK:]))
    with pytest.raises(Unavailable):
        stores[1].get_blob(root, 3 * MAX_BLOCK)


def test_kubo_keeps_what_is_held_through_a_collection_and_has_no_pin_to_follow(swarm):
    written, fetched = swarm[0].put(os.urandom(100)), swarm[1].put(os.urandom(100))
    swarm[0].pin([fetched])
    swarm[0]._insist("/repo/gc")
    assert swarm[0].damaged([written, fetched]) == []
    followed = swarm[0]._insist("/pin/ls", type="recursive")[0]["Keys"]
    assert followed.keys().isdisjoint(map(cid_text, [written, fetched]))


def test_kubos_api_needs_its_token(swarm):
    with pytest.raises(Unavailable):
        KuboStore((swarm[0].folder.parent / "api").read_text).put(b"block")


@pytest.mark.parametrize("size", [0, MAX_BLOCK - 1, MAX_BLOCK, 2 * MAX_BLOCK + 1])
def test_a_blob_of_any_size_comes_back_from_its_pinned_blocks(stores, size):
    root = stores[0].put_blob(data := os.urandom(size))
    stores[1].pin([root, *stores[1].pieces(root, 3 * MAX_BLOCK)])
    for start in range(0, size, MAX_BLOCK):
        stores[0].remove(cid_of(data[start : start + MAX_BLOCK]))
    stores[0].remove(root)
    assert stores[2].get_blob(root, 3 * MAX_BLOCK) == data


def test_another_members_oversized_or_malformed_blob_is_refused(stores):
    with pytest.raises(BadInput, match="over the limit"):
        stores[1].pieces(stores[0].put(b"\x02" + bytes(32 * 1000)), MAX_BLOCK)
    with pytest.raises(BadInput, match="not a blob"):
        stores[1].get_blob(stores[0].put(b"\x09"), MAX_BLOCK)


@settings(max_examples=12)
@given(
    coding=st.sampled_from([(2, 3), (3, 5)]),
    sizes=st.lists(
        st.sampled_from([1, 28, 70_000, SHARE_BYTES, 2 * SHARE_BYTES, 3 * SHARE_BYTES + 1]),
        min_size=1,
        max_size=4,
    ),
)
def test_any_k_holders_restore_every_extent(tmp_path_factory, coding, sizes):
    (k, n), store = coding, FolderStore(tmp_path_factory.mktemp("blocks"))
    writer = SegmentWriter(store.put, k, [[]] * n)
    written = {writer.write(data): data for data in map(os.urandom, sizes)}
    writer.close()
    for present in combinations(range(n), k):
        shares = [s if i in present else [bytes(32)] * len(s) for i, s in enumerate(writer.shares)]
        reader = SegmentReader(store, k, shares, list("abcde"[:n]))
        assert list(reader.read(list(written))) == list(written.values())
        assert list(reader.read(list(written)[-1:])) == list(written.values())[-1:]


def test_a_member_finds_which_of_its_own_blocks_are_missing_although_a_peer_has_them(stores):
    own, theirs = (store.put(os.urandom(100)) for store in stores[:2])
    assert stores[0].damaged([own, theirs]) == [theirs]
