"""`coprime model`, on the command line."""

import csv
import io
import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors import safe_open
from typer.testing import CliRunner

import coprime
from coprime.cli.app import app

TITLE = "[a link](http://example.org) <script>\n# heading"


def cli(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


@pytest.fixture(scope="module")
def trained(tmp_path_factory, scans):
    root = tmp_path_factory.mktemp("trained")
    with coprime.Testnet.create(root / "net") as testnet:
        owner = testnet.hospitals[0]
        owner.datasets.add(
            scans.select(
                {p: "test" if p.endswith(("0", "1")) else "train" for p in scans.patients}
            ),
            "heads",
        )
        study = testnet.researcher.studies.propose(
            ["heads"], title=TITLE, features="pixels", privacy="exact"
        )
        owner.studies.approve(study, allow_exact=True)
        testnet.researcher.studies.result(study).save(root / "model.safetensors")
        yield owner, root / "model.safetensors"


def test_predictions_on_source_files_are_those_on_the_archives(trained, scans, tmp_path):
    owner, path = trained
    model = coprime.Model.load(path)
    held_out = owner.datasets.examples("heads", "test", features="pixels")
    rows = csv.DictReader(io.StringIO(cli("model", "predict", path, scans.root, "--csv").stdout))
    found = {row["file"]: row for row in rows}
    assert len(found) == len(scans.sources)
    tested = [
        found[str(scans.root / s.file)] for s in scans.sources if s.patient.endswith(("0", "1"))
    ]
    expected = model.head.probabilities(held_out.features)
    assert np.allclose(
        [[float(row[name]) for name in model.classes] for row in tested], expected, atol=1e-5
    )
    assert [row["prediction"] for row in tested] == [model.classes[k] for k in expected.argmax(1)]


def test_a_bad_file_is_named_and_the_rest_are_classified(trained, scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(scans.root / scans.sources[0].file, "=scan.dcm")
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    done = cli(
        "model", "predict", trained[1], "cut.png", "=scan.dcm", "missing.dcm", "--csv", status=1
    )
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == ["file", "'=scan.dcm"]
    assert ("cut.png" in done.stderr, "missing.dcm" in done.stderr) == (True, True)
    assert "not a safetensors file" in cli("model", "predict", "cut.png", ".", status=1).stderr


def test_an_evaluation_at_home_has_intervals_and_plots(trained, tmp_path):
    owner, path = trained
    model = coprime.Model.load(path)
    found = owner.datasets.evaluate("heads", model, plots=tmp_path)
    plain = model.evaluate(owner.datasets.examples("heads", "test", features="pixels"))
    assert (found.patients, found.accuracy.value, found.auc.value) == (
        16,
        plain.accuracy,
        plain.auc,
    )
    assert found.accuracy.low < found.accuracy.value <= found.accuracy.high
    assert all(Image.open(tmp_path / name).width > 500 for name in ("roc.png", "confusion.png"))


def test_an_export_runs_in_onnx_runtime_and_its_card_gives_lineage_and_privacy(
    trained, scans, tmp_path
):
    model, file = coprime.Model.load(trained[1]), scans.root / scans.sources[0].file
    for name in "model.onnx", "model.safetensors":
        assert json.loads(cli("model", "export", trained[1], tmp_path / name, "--json").stdout)[
            "card"
        ]
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"images": model.onnx_input(file)}
    )
    assert np.allclose(found[0], list(next(model.predict(file)).probabilities.values()), atol=1e-4)
    with safe_open(tmp_path / "model.safetensors", "numpy") as saved:
        assert sorted(saved.keys()) == ["bias", "weights"], "a study's statistics stay at home"
    card = (tmp_path / "model.onnx.md").read_text()
    for told in (
        "**Not private.**",
        model.study,
        "hospital-1/heads (version 1)",
        trained[0].fingerprint,
    ):
        assert told in card
    assert r"\[a link\](http\://example.org) \<script\> \# heading" in card
    assert (
        "must end in" in cli("model", "export", trained[1], tmp_path / "model.pt", status=1).stderr
    )
