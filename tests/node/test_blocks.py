import os
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coprime import BadInput, Unavailable
from coprime_node.archive.segments import SHARE_BYTES, SegmentReader, SegmentWriter
from coprime_node.blocks import MAX_BLOCK, FolderStore, cid_text


@pytest.fixture
def stores(tmp_path):
    folders = [tmp_path / name for name in "abc"]
    return [FolderStore(folder, lambda: folders) for folder in folders]


def test_a_block_has_the_cid_that_ipfs_gives_it(stores):
    cid = cid_text(stores[0].put(b"hello world"))
    assert cid == "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"


def test_reading_a_peers_block_keeps_no_copy_and_pinning_does(stores):
    cid = stores[0].put(b"block")
    assert (stores[1].get(cid), stores[1].has(cid)) == (b"block", False)
    stores[1].pin([cid])
    stores[0].remove(cid)
    assert stores[2].get(cid) == b"block"


@pytest.mark.parametrize("damage", [b"blocc", b"bl", b""])
def test_a_damaged_block_gives_another_copy_or_an_error(stores, damage):
    cid = stores[0].put(b"block")
    stores[1].pin([cid])
    (stores[0].folder / cid_text(cid)).write_bytes(damage)
    assert stores[0].get(cid) == b"block"
    stores[1].remove(cid)
    with pytest.raises(Unavailable, match=cid_text(cid)):
        stores[0].get(cid)


@pytest.mark.parametrize("size", [0, MAX_BLOCK - 1, MAX_BLOCK, 2 * MAX_BLOCK + 1])
def test_a_blob_of_any_size_comes_back_from_its_pinned_blocks(stores, size):
    root = stores[0].put_blob(data := os.urandom(size))
    stores[1].pin_blob(root, 3 * MAX_BLOCK)
    assert FolderStore(stores[1].folder).get_blob(root, 3 * MAX_BLOCK) == data


def test_another_members_oversized_or_malformed_blob_is_refused(stores):
    with pytest.raises(BadInput, match="over the limit"):
        stores[1].pin_blob(stores[0].put(b"\x02" + bytes(32 * 1000)), MAX_BLOCK)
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
    writer = SegmentWriter(store, k, [[]] * n)
    written = {writer.write(data): data for data in map(os.urandom, sizes)}
    writer.close()
    for present in combinations(range(n), k):
        shares = [s if i in present else [bytes(32)] * len(s) for i, s in enumerate(writer.shares)]
        reader = SegmentReader(store, k, shares, list("abcde"[:n]))
        assert all(reader.read(extent) == data for extent, data in written.items())
