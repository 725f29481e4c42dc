"""Hardware in the loop."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import coprime
from coprime.cli.app import app
from coprime_ml.statistics import RING
from coprime_node.crypto import rtl, sharing
from coprime_node.studies import sealing
from coprime_rns import Ring, selftest
from coprime_rns.simulator import SimulationFailed, Simulator

KEYS = [bytes([number]) * 32 for number in range(3)]


def test_the_self_test_runs_the_rtl():
    printed = CliRunner().invoke(app, ["node", "selftest", "--rtl", "--json"]).stdout
    assert json.loads(printed)["vectors"] > 3 * selftest()


def test_the_self_test_with_the_rtl_finds_a_wrong_decoder(monkeypatch):
    right = Ring.decode
    monkeypatch.setattr(Ring, "decode", lambda *arguments: right(*arguments) | 1)
    done = CliRunner().invoke(app, ["node", "selftest", "--rtl"])
    assert (done.exit_code, "decoder disagrees with the RTL" in done.stderr) == (1, True)


def test_missing_verilog_is_reported(tmp_path):
    with pytest.raises(SimulationFailed, match="rns_encoder_stream"):
        Simulator(rtl.simulator().iverilog, tmp_path).encode(RING, np.arange(3))


def test_the_rtl_seals_to_the_same_bytes_as_the_software(monkeypatch):
    monkeypatch.setattr(sharing, "MAX_BLOCK", 2000)
    rows = np.random.default_rng(0).integers(-(1 << 13), 1 << 13, (100, 7))
    rows[0, :3] = RING.capacity, -RING.capacity, -1
    blocks = list(sharing.seal(rows, KEYS, rtl.in_simulation))
    assert (len(blocks), blocks) == (3, list(sharing.seal(rows, KEYS)))


def test_a_node_set_to_rtl_seals_a_small_dataset_in_it_and_refuses_a_large_one(
    testnet, nodes, tmp_path, monkeypatch
):
    coprime.write_phantoms(tmp_path / "scans", 6)
    owner, node = testnet.hospitals[0], nodes["hospital-1"]
    owner.datasets.add(tmp_path / "scans", "heads")
    node.home.settings = node.home.settings.model_copy(update={"encoder": "rtl"})

    with monkeypatch.context() as patch:
        patch.setattr(rtl, "MAX_VALUES", 1000)
        patch.delattr(sealing, "examples")
        with pytest.raises(coprime.Refused, match="seals up to 1,000 values"):
            owner.datasets.seal("heads", features="pixels")

    # Less padding keeps the simulation short.
    monkeypatch.setattr(sharing, "ROWS_PER_PADDING", 1)
    simulate, calls = rtl.in_simulation, []
    monkeypatch.setattr(rtl, "in_simulation", lambda *call: calls.append(call) or simulate(*call))
    owner.datasets.seal("heads", features="pixels")
    ((rows, keys, _),) = calls
    (seal,) = node.sync().seals.values()
    stored = [node.store.get(block) for block in sealing.read_rows(node, seal).blocks]
    assert stored == list(sharing.seal(rows, keys))
