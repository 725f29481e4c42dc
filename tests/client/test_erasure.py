"""Erasing a patient, and restoring a home from a backup that may be older than that."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest

import coprime
from coprime import BadInput, Refused, Unavailable, audit
from coprime_node import backup
from coprime_node.archive import inbox
from coprime_node.archive.files import patient_key
from coprime_node.archive.manifest import read_manifest, segment_reader
from coprime_node.archive.patients import pseudonyms
from coprime_node.intake import images
from coprime_node.key_file import KeyFile
from coprime_node.studies.sealing import read_rows

PATIENT = "PHANTOM-00003"


@pytest.fixture
def cohort(scans):
    return scans.select(dict.fromkeys(sorted(scans.patients)[:30], "train"))


@pytest.fixture
def others(cohort):
    return cohort.select({p: split for p, split in cohort.patients.items() if p != PATIENT})


@pytest.fixture
def owner(testnet, cohort):
    testnet.hospitals[0].datasets.add(cohort, "heads")
    return testnet.hospitals[0]


@pytest.fixture
def keys(owner, tmp_path):
    """The backup and its recovery key."""
    return owner.backup(tmp_path / "vault" / "backup", tmp_path / "key"), tmp_path / "key"


def study(testnet, owner, **terms):
    proposed = testnet.researcher.studies.propose(["heads"], features="pixels", **terms)
    owner.studies.approve(proposed, allow_exact=True, steward="Data office", ethics="REC 1")
    return testnet.researcher.studies.result(proposed)


def has_exactly(owner, folder, dataset="heads"):
    return Counter(owner.datasets.files(dataset)) == Counter(owner.datasets.preview(folder))


def lose_disk(testnet, member, backup_file, key):
    shutil.rmtree(member.home)
    member.key_file.unlink()
    return testnet.restore(member.name, backup_file, key), testnet.member(member.name)


def test_after_an_erasure_no_home_and_no_block_store_yields_the_patient(
    testnet, nodes, owner, cohort, others, keys, tmp_path
):
    node, reader = nodes[owner.name], testnet.researcher
    names = pseudonyms(node)
    pseudonym = names.patient(PATIENT)
    # The patient is in two datasets, one withdrawn, and in an inbox, a study, a grant and a backup.
    owner.datasets.add(cohort, "second")
    owner.datasets.withdraw("second")
    model = study(testnet, owner)
    owner.access.grant(grant := reader.access.request("heads", purpose="research"))
    reader.access.fetch(grant, tmp_path / "fetched")
    pushed = (
        cohort.root / next(s for s in cohort.sources if s.patient == PATIENT).file
    ).read_bytes()
    heads, _ = node.sync().datasets.values()
    inbox.receive(node, heads.id, PATIENT, images.admit(pushed, PATIENT, names), ())
    standing = owner.standing.add(["heads"], recipients=["researcher"], features="pixels")
    pending = reader.studies.propose(["heads"], features="pixels", privacy="exact")
    testnet.settle()

    traces = [next((owner.home / "inbox").iterdir()).read_bytes()[:64]]
    for dataset in node.state.datasets.values():
        entries = [e for e in read_manifest(node, dataset).entries if e.patient == pseudonym]
        files = segment_reader(node, dataset).read(sorted(entry.extent for entry in entries))
        traces += [ciphertext[100:164] for ciphertext in files]
        traces.append(node.store.get(dataset.version.manifest)[1:65])
    (seal,) = node.state.seals.values()
    traces += [node.store.get(block)[:64] for block in read_rows(node, seal).blocks]
    query = "SELECT ciphertext FROM secrets WHERE name IN (?, ?, ?)"
    secrets = [f"patient/{pseudonym}", f"custody/{seal.id.hex()}", f"manifest/{heads.id.hex()}/1"]
    traces += [row[0] for each in nodes.values() for row in each.database.execute(query, secrets)]
    query = "SELECT ciphertext FROM features WHERE patient = ?"
    traces += [row[0][:64] for row in node.database.execute(query, [pseudonym])]
    traces.append(patient_key(node, pseudonym))

    def found():
        stored = [p.read_bytes() for p in owner.home.parent.rglob("*") if p.is_file()]
        stored.append(backup.read(keys[0], KeyFile.load(keys[1]).key).serialize())
        return [any(trace in data for data in stored) for trace in traces]

    preview = owner.patients.preview_erasure(PATIENT)
    assert ([d.name for d in preview.datasets], preview.inbox) == (["heads", "second"], 1)
    assert preview.cancels == (f"study {pending.id[:12]}", f"standing approval {standing.id[:12]}")
    assert all(found())
    receipt = owner.patients.erase(PATIENT, steward="Data office")
    assert not any(found())

    assert receipt.complete
    assert {a.member: a.parts for a in receipt.acknowledgements} == {
        "hospital-1": ("custodian", "holder", "owner"),
        **dict.fromkeys(["hospital-2", "hospital-3"], ("custodian", "holder")),
        "researcher": ("grantee",),
    }
    assert [use.id.hex() for use in receipt.uses] == [model.study, standing.id, grant.id]
    assert [
        model.study[:12] in receipt.out_of_reach[0],
        grant.id[:12] in receipt.out_of_reach[1],
    ] == [True] * 2
    assert reader.studies.show(pending).status == "cancelled"
    assert owner.standing.list()[0].status.startswith("ended by an erasure")
    assert [sealed.version for sealed in owner.datasets.details("heads").seals] == [2]
    with testnet.without_blocks(owner):
        assert has_exactly(owner, others)
        assert has_exactly(owner, others, "second")
    assert reader.access.show(grant).outdated
    assert reader.access.fetch(grant, tmp_path / "again") == len(others.sources)
    assert not (tmp_path / "again" / pseudonym).exists()
    assert audit.verify(testnet.ledger).ok


def test_a_first_exact_study_equals_that_of_a_testnet_that_never_had_the_patient(
    testnet, owner, others, tmp_path
):
    old = owner.datasets.show("heads")
    owner.datasets.seal("heads", features="pixels")
    owner.patients.erase(PATIENT)
    with coprime.Testnet.create(tmp_path / "never") as never:
        never.hospitals[0].datasets.add(others, "heads")
        expected = study(never, never.hospitals[0], privacy="exact").statistics
    assert study(testnet, owner, privacy="exact").statistics == expected
    with pytest.raises(Refused, match="retired this version"):
        testnet.researcher.studies.propose([old], features="pixels")
    with pytest.raises(Refused, match="an erasure retired it"):
        list(owner.datasets.files(old))


def test_an_exact_study_cannot_be_subtracted_from_one_before_the_erasure(testnet, owner):
    study(testnet, owner, privacy="exact")
    owner.patients.erase(PATIENT)
    with pytest.raises(Refused, match="in only 1 of"):
        study(testnet, owner, privacy="exact")


def test_next_months_export_does_not_bring_the_patient_back(nodes, owner, cohort, others, scans):
    with pytest.raises(BadInput, match=f"It has '{PATIENT}'"):
        owner.patients.erase(PATIENT.lower())
    owner.patients.erase(f" {PATIENT} ")
    owner.patients.erase("PHANTOM-00040", absent=True)
    export = scans.select(cohort.patients | {"PHANTOM-00040": None})
    added = owner.datasets.add(export, "heads")
    assert (added.new, added.erased) == (0, len(export.sources) - len(others.sources))
    for spelling in PATIENT.lower(), "a number from the labels":
        sources = tuple(
            replace(s, patient=spelling) for s in cohort.sources if s.patient == PATIENT
        )
        with pytest.raises(Refused, match="has been erased"):
            owner.datasets.add(replace(cohort, sources=sources, patients={spelling: None}), "new")
    node = nodes[owner.name]
    pushed = images.admit((cohort.root / sources[0].file).read_bytes(), PATIENT, pseudonyms(node))
    with pytest.raises(BadInput, match="has been erased"):
        inbox.receive(node, bytes(32), PATIENT, pushed, ())


def test_the_receipt_and_the_audit_name_whoever_has_not_acknowledged(testnet, owner, others):
    with testnet.offline(testnet.hospitals[2]):
        receipt = owner.patients.erase(PATIENT)
        assert not receipt.complete
        assert [a.member for a in receipt.acknowledgements if not a.time] == ["hospital-3"]
        assert "erasures: failed" in str(verdict := audit.verify(testnet.ledger))
        assert "from hospital-3" in str(verdict)
        # A second erasure does not have to wait for the first.
        owner.patients.erase("PHANTOM-00004")
    assert owner.patients.erase(PATIENT).complete
    testnet.settle()
    assert owner.datasets.check("heads").healthy
    assert audit.verify(testnet.ledger).ok


def test_a_datasets_only_patient_and_one_whose_files_were_dropped_can_be_erased(owner, cohort):
    alone = cohort.select({PATIENT: "train"})
    owner.datasets.add(alone, "alone")
    owner.datasets.add(alone, "dropped")
    out = owner.home.parent.parent / "out"
    owner.datasets.get("dropped", out)
    owner.review.decide("dropped", "drop", files=[file.stem for file in out.glob("*/*.dcm")])
    receipt = owner.patients.erase(PATIENT)
    assert (receipt.complete, len(receipt.datasets)) == (True, 3)
    assert not list(owner.datasets.files("alone"))


def test_a_hospital_that_lost_its_disk_gets_its_archive_and_its_budget_back(
    testnet, owner, cohort, scans, keys
):
    # All of this is after the backup was started, so the daemon has had to refresh it.
    owner.datasets.add(scans.select(dict.fromkeys(sorted(scans.patients)[30:35])), "later")
    for _ in range(2):
        study(testnet, owner)
    files, report = Counter(owner.datasets.files("later")), owner.patients.report(PATIENT)
    testnet.settle()
    restored, owner = lose_disk(testnet, owner, *keys)
    assert (restored.datasets, restored.lost_datasets, restored.charged) == (2, 0, 0)
    testnet.settle()
    assert owner.datasets.check("heads").healthy
    assert has_exactly(owner, cohort)
    assert Counter(owner.datasets.files("later")) == files
    assert owner.patients.report(PATIENT).uses == report.uses
    assert "no backup" in " ".join(owner.status().decisions)
    study(testnet, owner)
    with pytest.raises(Refused, match="budget"):
        study(testnet, owner)


@pytest.mark.parametrize("erasing", [True, False])
def test_an_old_backup_revives_neither_an_erased_patient_nor_spent_budget(
    testnet, owner, cohort, others, scans, keys, tmp_path, erasing
):
    old = shutil.copy(keys[0], tmp_path / "old")
    study(testnet, owner, privacy="exact")
    study(testnet, owner)
    owner.standing.add(["heads"], recipients=["hospital-2"], features="pixels")
    newcomers = scans.select(dict.fromkeys(sorted(scans.patients)[30:32], "train"))
    owner.datasets.add(newcomers, "heads")
    owner.datasets.add(newcomers, "unknown")
    for patient in [PATIENT, "PHANTOM-00030"] * erasing:
        owner.patients.erase(patient)

    restored, owner = lose_disk(testnet, owner, old, keys[1])
    assert (restored.erased, restored.unknown_erasures) == (erasing, erasing)
    assert (restored.charged, restored.lost_datasets) == (3, 1)
    testnet.settle()
    assert has_exactly(owner, others if erasing else cohort)
    assert "had no keys for" in " ".join(owner.status().decisions)
    everyone = scans.select(cohort.patients | newcomers.patients)
    assert owner.datasets.add(everyone, "heads").patients == 32 - 2 * erasing
    assert [use.approver for use in owner.patients.report("PHANTOM-00001").uses] == [None] * 3
    with pytest.raises(Refused, match="lost its record of exact study"):
        study(testnet, owner, privacy="exact")
    # It has also lost the keys that it held as a custodian, so this needs a fresh seal.
    study(testnet, owner)
    with pytest.raises(Refused, match="budget"):
        study(testnet, owner)
    assert audit.verify(testnet.ledger).ok


def test_a_restored_custodian_answers_no_study_that_was_approved_before(
    testnet, nodes, owner, tmp_path
):
    custodian, reader = testnet.hospitals[1], testnet.researcher
    keys = custodian.backup(tmp_path / "backup", tmp_path / "key"), tmp_path / "key"
    with testnet.paused(reader):
        proposed = reader.studies.propose(["heads"], features="pixels")
        owner.studies.approve(proposed)
        testnet.settle()
    assert [name for name in nodes[custodian.name].vault.names() if name.startswith("one-time")]
    saved = backup.read(keys[0], KeyFile.load(keys[1]).key).execute("SELECT name FROM secrets")
    assert {name.split("/")[0] for (name,) in saved} == {"sender", "signing", "custody"}
    assert lose_disk(testnet, custodian, *keys)[0].shunned == 1
    with pytest.raises(Unavailable, match="restored from a backup after"):
        reader.studies.wait(proposed)
    assert study(testnet, owner).epsilon


def test_a_backup_is_never_written_over_a_file_and_opens_only_with_its_key(
    testnet, owner, keys, tmp_path
):
    with pytest.raises(BadInput, match="may be a backup that is needed"):
        testnet.hospitals[1].backup(*keys)
    with pytest.raises(BadInput, match="outside the home"):
        owner.backup(owner.home / "backup", keys[1])
    assert b"hospital-1" not in keys[0].read_bytes()
    (cut := tmp_path / "cut").write_bytes(keys[0].read_bytes()[:-9])
    for file, key, why in [
        (keys[0], owner.key_file, "another recovery key"),
        (keys[1], keys[1], "not a key backup"),
        (cut, keys[1], "damaged"),
    ]:
        with pytest.raises(BadInput, match=why):
            testnet.restore("elsewhere", file, key)
    with pytest.raises(BadInput, match="in use"):
        testnet.restore(owner.name, *keys)


def test_an_erasure_is_not_acknowledged_while_the_backup_still_has_the_key(owner, keys):
    keys[0].parent.rename(away := keys[0].parent.with_name("away"))
    receipt = owner.patients.erase(PATIENT)
    assert [a.member for a in receipt.acknowledgements if not a.time] == [owner.name]
    assert "refresh the key backup" in receipt.problems[0]
    away.rename(keys[0].parent)
    assert owner.patients.erase(PATIENT).complete
