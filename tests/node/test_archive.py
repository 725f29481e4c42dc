import os
import shutil
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations

import pytest

import coprime
from coprime import BadInput, Refused, Unavailable
from coprime_ledger.terms import Role, Version
from coprime_node.blocks.store import cid_of, cid_text


def first(scans, count, skip=0, split=None):
    return scans.select(dict.fromkeys(sorted(scans.patients)[skip : skip + count], split))


def restored(hospital, dataset="heads"):
    return Counter(hospital.datasets.files(dataset))


def test_any_two_holders_of_three_restore_every_file(testnet, scans):
    owner = testnet.hospitals[0]
    added = owner.datasets.add(scans.root, "heads")
    assert (added.images, added.patients, added.problems) == (len(scans.sources), 75, ())
    for lost in testnet.hospitals:
        with testnet.without_blocks(lost):
            assert restored(owner) == Counter(owner.datasets.preview(scans))


def test_any_three_holders_of_five_do_and_two_get_a_clear_error(tmp_path, scans):
    with coprime.Testnet.create(tmp_path / "net", hospitals=4, trustees=2) as testnet:
        owner, few = testnet.hospitals[0], first(scans, 5)
        dataset = owner.datasets.add(few, "heads").dataset
        assert (dataset.threshold, len(dataset.holders)) == (3, 5)
        for lost in *combinations(dataset.holders, 2), dataset.holders[:3]:
            with ExitStack() as stack:
                for name in lost:
                    stack.enter_context(testnet.without_blocks(testnet.member(name)))
                if len(lost) == 2:
                    assert restored(owner) == Counter(owner.datasets.preview(few))
                    continue
                with pytest.raises(Unavailable, match=", ".join(lost)):
                    restored(owner)


def test_corrupt_shares_are_passed_over(testnet, scans):
    owner = testnet.hospitals[0]
    owner.datasets.add(scans, "heads")
    for block in (owner.home / "blocks").iterdir():
        block.write_bytes(b"\xff" + block.read_bytes()[1:])
    assert restored(owner) == Counter(owner.datasets.preview(scans))


def test_no_member_keeps_two_shares_of_a_segment_not_even_the_owner(testnet, scans):
    dataset = testnet.hospitals[0].datasets.add(scans, "heads").dataset
    for holder in testnet.hospitals:
        shares = [cid_text(cid_of(share)) for share in holder.datasets.shares(dataset)]
        assert len(shares) == 2
        for member in *testnet.hospitals, testnet.researcher:
            held = [(member.home / "blocks" / share).exists() for share in shares]
            assert held == [member.name == holder.name] * 2


def test_add_reports_stored_only_with_every_receipt(testnet, scans):
    owner, _, late = testnet.hospitals
    with testnet.offline(late):
        with pytest.raises(Unavailable, match="receipt from hospital-3"):
            owner.datasets.add(scans, "heads")
        assert not owner.datasets.show("heads").stored
    again = owner.datasets.add(scans, "heads")
    assert (again.new, again.dataset.version, again.dataset.stored) == (0, 1, True)


def test_new_cases_and_corrected_labels_make_new_versions(testnet, scans):
    owner = testnet.hospitals[0]
    old, new = first(scans, 10), first(scans, 10, skip=5)
    version_1 = owner.datasets.add(old, "heads").dataset
    added = owner.datasets.add(new, "heads")
    assert (added.dataset.version, added.patients) == (2, 15)
    assert added.new == len(first(scans, 5, skip=10).sources)
    assert restored(owner) == Counter(owner.datasets.preview(first(scans, 15)))

    corrected = replace(old, sources=(replace(old.sources[0], label="cyst"),))
    assert owner.datasets.add(corrected, "heads").images == added.images
    assert [file.label for file in restored(owner)].count("cyst") == 1
    assert restored(owner, version_1) == Counter(owner.datasets.preview(old))


def test_a_version_after_a_suspension_moves_to_active_holders(testnet, nodes, scans):
    owner, second, suspended = testnet.hospitals
    owner.datasets.add(first(scans, 5), "heads")
    nodes[owner.name].ledger.members.propose_suspension(nodes[suspended.name].me)
    nodes[second.name].ledger.members.vote(max(nodes[second.name].sync().motions))
    with pytest.raises(Refused, match="needs three"):
        owner.datasets.add(first(scans, 6), "heads")
    testnet._embedded.admit("trustee", Role.TRUSTEE)
    assert "trustee" in owner.datasets.add(first(scans, 1, skip=5), "heads").dataset.holders
    with testnet.without_blocks(suspended), testnet.without_blocks(second):
        assert restored(owner) == Counter(owner.datasets.preview(first(scans, 6)))


def test_a_patient_keeps_their_split_in_every_dataset(testnet, scans):
    owner = testnet.hospitals[0]
    owner.datasets.add(first(scans, 4, split="test"), "heads")
    owner.datasets.add(first(scans, 4), "others")
    assert not len(owner.datasets.examples("others", "train", features="pixels"))
    with pytest.raises(Refused, match="PHANTOM-00000 is already in test"):
        owner.datasets.add(first(scans, 4, split="train"), "more")


def test_a_bad_file_is_reported_and_the_rest_are_stored(testnet, scans, tmp_path):
    folder = coprime.read_folder(shutil.copytree(scans.root, tmp_path / "scans"))
    os.truncate(folder.root / folder.sources[3].file, 3000)
    added = testnet.hospitals[0].datasets.add(folder, "heads")
    assert added.images == len(scans.sources) - 1
    assert [problem.where for problem in added.problems] == [folder.sources[3].file]


def test_transactions_grow_with_datasets_and_not_with_images(testnet, scans):
    counts = [testnet.transactions]
    for name, folder in ("small", first(scans, 1)), ("large", scans):
        testnet.hospitals[0].datasets.add(folder, name)
        counts.append(testnet.transactions)
    assert counts[1] - counts[0] == counts[2] - counts[1] == 4


def test_others_see_a_card_with_rounded_counts_and_no_file(testnet, datasets):
    card = testnet.researcher.datasets.show("hospital-2/heads")
    assert card == datasets[1] == testnet.researcher.datasets.show(card.id[:8].upper())
    assert card.patients == 20
    assert all(count % 10 == 0 for count in card.classes.values())
    with pytest.raises(BadInput, match="hospital-1/heads, hospital-2/heads"):
        testnet.researcher.datasets.show("heads")
    with pytest.raises(Refused, match="belongs to hospital-2"):
        restored(testnet.hospitals[0], card)


def test_only_hospitals_add(testnet, scans):
    with pytest.raises(Refused, match="Only a hospital"):
        testnet.researcher.datasets.add(scans, "heads")


def test_one_members_junk_does_not_stop_anothers_dataset(testnet, nodes, scans):
    careless = nodes["hospital-2"]
    junk, holders = careless.store.put(b"junk"), tuple(careless.sync().voters)
    careless.ledger.datasets.register(bytes(32), 1, Version(junk, junk, 2, holders, (junk,) * 3))
    assert testnet.hospitals[0].datasets.add(first(scans, 2), "heads").dataset.stored
    assert testnet.researcher.datasets.show("heads").owner == "hospital-1"
    names = [dataset.name for dataset in testnet.researcher.datasets.list()]
    assert names == ["(its card cannot be read)", "heads"]
