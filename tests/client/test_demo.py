import csv
import hashlib
import json
import lzma
import random
import subprocess
import sys
import zlib
from pathlib import Path

import pydicom
import pytest
from PIL import Image

import coprime
from coprime.demo.phantoms import write_phantoms
from coprime.demo.run import deal
from coprime_node.intake.images import render


def coprime_command(cwd, *arguments):
    command = [Path(sys.executable).with_name("coprime"), *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """DICOM, PNG and JPEG files with a canary in every name, id and label."""
    folder = tmp_path_factory.mktemp("CANARY-folder")
    write_phantoms(folder, patients=60)
    rows = [("file", "label", "patient")]
    for number, source in enumerate(coprime.read_folder(folder).sources):
        path = folder / source.file
        target = folder / f"CANARY-file-{number}.{['dcm', 'png', 'jpg'][number % 3]}"
        if number % 3:
            render(path.read_bytes()).save(target, comment="CANARY-comment")
        else:
            dataset = pydicom.dcmread(path)
            dataset.PatientName, dataset.Manufacturer = "CANARY^NAME", "Canarykept"
            dataset.save_as(target)
        path.unlink()
        rows.append((target.name, f"canary-{source.label}", f"CANARY-{source.patient}"))
    with (folder / "labels.csv").open("w", newline="") as labels:
        csv.writer(labels).writerows([*rows, ("gone\x1b[2J.png", "canary-clear", "x")])
    return folder


@pytest.fixture(scope="module")
def kept(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    arguments = "--data", planted, "--features", "pixels", "--keep", "net", "--json"
    return folder / "net", coprime_command(folder, "demo", *arguments)


def test_the_default_demo_runs_on_phantoms_and_says_so(tmp_path):
    done = coprime_command(tmp_path, "demo")
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stderr
    assert "gives up the private studies' guarantee" in done.stderr
    models = [line.split() for line in done.stdout.splitlines() if "%" in line]
    names = ["hospital-1", "hospital-2", "hospital-3", "blind", "federated", "blind", "pooled"]
    assert [model[0] for model in models] == names
    # The private models' accuracy moves with the noise, from about 70% up.
    floors = [90, 90, 90, 55, 55, 95, 95]
    assert all(float(m[-3].rstrip("%")) > floor for m, floor in zip(models, floors, strict=True))
    assert done.stdout.count(": yes") == 3
    assert [path.name for path in tmp_path.iterdir()] == ["coprime-demo.png"]
    assert Image.open(tmp_path / "coprime-demo.png").width > 1000


def test_json_is_one_object_and_nothing_else(planted, kept):
    _, done = kept
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["images"], report["patients"]) == (len(list(planted.glob("CANARY*"))), 60)
    assert report["statistics_identical"] is report["restored"] is report["audit_ok"] is True
    accuracy = report["accuracy"]
    assert len(accuracy["alone"]) == 3
    assert all(
        0 <= accuracy[model] <= 1
        for model in ("blind_private", "federated_private", "blind_exact", "plaintext")
    )
    assert report["transactions"] > 0
    assert {"archive", "seal", "private_study", "audit"} <= report["seconds"].keys()
    assert len(report["problems"]) == 1
    assert "no file gone\\x1b[2J.png" in done.stderr


def test_a_kept_testnet_opens_again(kept):
    folder, done = kept
    with coprime.Testnet.open(folder) as testnet:
        assert testnet.transactions == json.loads(done.stdout)["transactions"]
        files = [file for hospital in testnet.hospitals for file in hospital.datasets.files("demo")]
        assert len(files) == json.loads(done.stdout)["images"]


def test_no_identifier_name_or_plaintext_is_on_the_chain_or_in_a_block_store(planted, kept):
    folder, _ = kept
    blocks = [path.read_bytes() for path in folder.glob("**/blocks/*")]
    journal = map(json.loads, (folder / "chain.jsonl").read_text().splitlines()[1:])
    chain = [bytes.fromhex(entry["transaction"][2:]) for entry in journal]
    secrets = [b"canary-", b"CANARY", b"Canarykept", b"PHANTOM", "CANARY".encode("utf-16-le")]
    for source in coprime.read_folder(planted).sources:
        data = (planted / source.file).read_bytes()
        secrets += [data[-200:-168], hashlib.sha256(data).digest()]
    with coprime.Testnet.open(folder) as testnet:
        chain += [event.data for event in testnet.ledger.events(0, testnet.transactions)]
        for hospital in testnet.hospitals:
            for file in hospital.datasets.files("demo"):
                secrets += [file.patient.encode(), hashlib.sha256(file.data).digest()]
            examples = hospital.datasets.examples("demo", "train", features="pixels")
            row = examples.rows()[0, 280:296]
            secrets += [examples.features[0, 280:296].tobytes(), row.tobytes()]
            secrets.append((row.astype(int) % 65535).astype("<u2").tobytes())
    public = b"".join(blocks + chain)
    assert b"hospital-2" in public, "the search must be able to find what is there"
    assert [secret for secret in secrets if secret in public] == []

    # Nor does a hospital's own home hold its patients' ids, its file names or its images.
    homes = b"".join(path.read_bytes() for path in folder.glob("*/node.*"))
    assert not any(secret in homes for secret in secrets[1:7])


def test_shares_and_sealed_rows_do_not_compress(kept):
    blocks = [path.read_bytes() for path in kept[0].glob("**/blocks/*")]
    large = [block for block in blocks if len(block) > 30_000]
    assert len(large) >= 9 + 6
    for block in blocks:
        assert len(zlib.compress(block, 9)) > 0.999 * len(block)
    assert len(lzma.compress(b"".join(set(large)))) > 0.999 * sum(map(len, set(large)))


def test_dealing_keeps_patients_whole_and_holds_out_the_marked_or_a_fifth(scans):
    parts = deal(scans)
    assert parts == deal(scans)
    assert sorted(p for part in parts for p in part.patients) == sorted(scans.patients)
    assert [list(part.patients.values()).count("test") for part in parts] == [5, 5, 5]
    marked = set(random.Random(1).sample(sorted(scans.patients), 7))
    parts = deal(scans.select({p: "test" if p in marked else None for p in scans.patients}))
    assert {p for part in parts for p in part.patients if part.patients[p] == "test"} == marked


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["--data", "nowhere"], 1, "nowhere is not a folder"),
        (["--data", "."], 1, "has no labels"),
        (["--data", "few"], 1, "the demo needs 30"),
        (["--keep", "few"], 1, "is in use"),
        (["--features", "vgg"], 2, "pixels or resnet18"),
        (["--epochs", "3"], 2, "No such option"),
    ],
)
def test_errors_name_their_cause_with_no_traceback(tmp_path, arguments, status, reason):
    write_phantoms(tmp_path / "few", patients=8)
    done = coprime_command(tmp_path, "demo", "--json", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert reason in done.stderr
    assert "Traceback" not in done.stderr


def test_a_failed_check_shows_in_the_report(planted, tmp_path, monkeypatch):
    files = coprime.datasets.Datasets.files
    monkeypatch.setattr("coprime.datasets.Datasets.files", lambda *a: iter(list(files(*a))[1:]))
    monkeypatch.setattr("coprime_node.studies.plan.Plan.party_noise", 2)
    report = coprime.run_demo(planted, features="pixels", keep=tmp_path / "net")
    assert (report.restored, report.statistics_identical, report.ok) == (False, False, False)


def test_help_commands_and_the_auditor_load_nothing_that_they_do_not_need():
    for module, absent in (
        ("coprime.cli.app", "numpy"),
        ("coprime.member", "timm"),
        ("coprime.audit", "PIL"),
    ):
        script = f"import sys, {module}; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
        assert not {absent, "numba", "onnxruntime", "torch", "flwr"} & set(loaded)


def test_real_radiographs_train_a_useful_model(real_data, tmp_path):
    folder = coprime.read_folder(real_data / "chest-xray")
    assert (len(folder.sources), len(folder.patients)) == (5856, 4097)
    report = coprime.run_demo(
        folder.select(dict(sorted(folder.patients.items())[::5])), keep=tmp_path
    )
    assert (report.ok, report.features) == (True, "resnet18")
    assert report.blind_exact.accuracy > 0.92
    assert report.federated_private.accuracy > 0.8
