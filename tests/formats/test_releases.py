"""What each release stored opens, whole, in this one. `tools.fixture` made the archives here."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import coprime


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def digests(files):
    return sorted(hashlib.sha256(data).hexdigest() for data in files)


def test_its_testnet_gives_everything_back_and_goes_on_working(stored, scans):
    root, expected = stored
    with coprime.Testnet.open(root / "net") as testnet:
        owner, reader = testnet.hospitals[0], testnet.researcher
        with testnet.without_blocks(owner):
            assert digests(file.data for file in owner.datasets.files("heads")) == expected["files"]
        for study, method in zip(expected["studies"], ["blind", "federated"], strict=True):
            saved = coprime.Model.load(root / f"{method}.safetensors")
            assert np.allclose(reader.studies.result(study).head.weights, saved.head.weights)
            assert next(saved.predict(scans.root)).label in saved.classes
        assert reader.access.show(expected["grant"]).price == "1,500.00 EUR"
        assert owner.patients.preview_erasure("PHANTOM-00000").complete

        # The same terms use the stored seal, which must give the stored statistics again.
        terms = {"privacy": "exact", "calibration": root / "calibration.json"}
        owner.studies.approve(again := reader.studies.propose(["heads"], **terms), allow_exact=True)
        assert len(owner.datasets.details("heads").seals) == 1
        first = reader.studies.result(expected["studies"][0])
        assert reader.studies.result(again).statistics == first.statistics

        shutil.rmtree(owner.home)
        testnet.restore(owner.name, root / "backup", root / "recovery.json")
        testnet.settle()
        files = testnet.member(owner.name).datasets.files("heads")
        assert digests(file.data for file in files) == expected["files"]


def test_its_bundle_and_its_patient_report_verify(stored):
    root, expected = stored
    bundle, report = root / "bundle.json", root / "patient.json"
    verdict = coprime.audit.verify(bundle, expected["fingerprint"], patient_report=report)
    passed = {check.name for check in verdict.checks if check.outcome == "passed"}
    assert passed == {"trail", "identity", "rules", "erasures", "patient report"}
