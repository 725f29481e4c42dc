"""Every experiment that trains, at its quick setting. One file means one import of torch."""

import threading
from pathlib import Path
from queue import Queue

import numpy as np
import pytest
from PIL import Image

from coprime import lab

pytest.importorskip("torch")

from coprime_ml.papers import likeness, randomness

HEADER = (
    "Date first seen,Duration,Proto,Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,Packets,Bytes,Flows,"
    "Flags,Tos,class,attackType,attackID,attackDescription\n"
)
DOWNLOAD = "2017-03-15 00:01:16.632,2.5,TCP  ,10.0.0.5,443,10.0.0.9,50123,900,   1.2 M,1,.AP.SF,0"
SCAN = "2017-03-15 00:01:17.001,0.000,TCP  ,10.0.0.66,51357,10.0.0.9,23,1,      58,1,....S.,0"


def test_the_leakage_report_tells_what_hides_an_image_from_what_does_not(run, scans):
    report = run("lab leakage --quick --json", scans.root)
    gains = {
        row["encoding"]: row["psnr"] - report["baseline"]["psnr"] for row in report["encodings"]
    }
    for name in "Bare RNS", "Tanaka", "Divided shares, one of four", "Neural cipher, one key":
        assert gains[name] > 1, name
    assert gains["Sealed, two custodians together"] > 10
    assert gains["Sealed, one custodian"] < 0.1 > gains["XOR shares, three of four"]
    assert Image.open("leakage.png").height > 64 * len(gains)
    assert "exists" in run("lab leakage --quick", scans.root, status=1)
    assert "this needs 10" in run("lab leakage --sheet other.png .", status=1)


def test_psnr_and_ssim_agree_with_their_closed_forms():
    dark, light = np.full((2, 1, 16, 16), [[[[100]]], [[[110]]]], np.uint8)
    assert likeness.psnr(dark, light) == pytest.approx(28.1308, abs=1e-4)
    assert likeness.ssim(dark, light) == pytest.approx((22_000 + 2.55**2) / (22_100 + 2.55**2))
    noise = np.random.default_rng(0).integers(0, 256, (1, 32, 32), np.uint8)
    assert likeness.ssim(noise, ~noise) < -0.9 < 0.999 < likeness.ssim(noise, noise)


def test_bob_learns_to_read_and_eve_does_not(run):
    trained = run("lab cipher --quick --curves curves.png --json")
    first, *_, last = trained["curve"]
    assert last["bob"] < 1 < 7 < min(first["bob"], last["eve"], trained["new_eve"])
    assert [at["side"] for at in trained["throughput"] if at["wrong_pixels"] < 0.3] == [256, 512]
    assert Image.open("curves.png").width == 600


def test_keys_are_tested_beside_the_systems_randomness(run):
    passed = run("lab keygen --quick --json")["passed"]
    # Thirty steps leave patterns between neighbouring bits, which the mixing must remove.
    assert passed["generator"]["runs"] == 0 < passed["mixed"]["runs"]
    assert passed["generator"]["frequency"] >= 3


def test_the_tests_of_randomness_give_the_p_values_of_nists_examples():
    pi = "11001001000011111101101010100010001000010110100011000010001101001100010011000110011000101"
    bits = np.array([*pi, *"00010111000"], np.uint8)
    assert [
        randomness.frequency(bits),
        randomness.block_frequency(bits, 10),
        randomness.runs(bits),
        randomness.approximate_entropy(bits, 2),
        randomness.cumulative_sums(bits),
        randomness.serial(np.array([*"0011011101"], np.uint8), 3),
    ] == pytest.approx([0.109599, 0.706438, 0.500798, 0.235301, 0.219194, 0.808792], abs=2e-6)
    good = np.random.default_rng(0).integers(0, 2, (20, 4096), np.uint8)
    assert min(randomness.passes(good).values()) >= randomness.passes_needed(20)
    assert randomness.passes(np.tile(good[:, :1024], 4))["spectrum"] == 0


def test_hidden_bits_come_back_from_an_image_that_looks_the_same(run, scans):
    hidden = run("lab stego --quick --json", scans.root)
    assert hidden["bit_error_rate"] < 0.05
    assert hidden["psnr"] > 30


def test_the_cnn_learns_to_read_whole_strings(run):
    results = run("lab digits train network --quick --json")["results"]
    assert all(result["right"] >= 0.75 * result["tried"] for result in results)
    run("lab digits encode 72313 bars.png --permuted")
    assert run("lab digits decode bars.png --cnn network") == "72313\n"
    for wrong in "digits decode bars.png --cnn bars.png", "flows score network bars.png":
        assert "is not a network that this command can use" in run(f"lab {wrong}", status=1)


def test_the_detector_learns_nsl_kdd(run, real_data):
    flows = real_data / "nsl-kdd" / "KDDTrain+_20Percent.txt"
    Path("flows").write_text("".join(flows.read_text().splitlines(keepends=True)[:4000]))
    scores = run("lab flows train flows network --quick --json")["scores"]
    assert [score["accuracy"] > 0.96 for score in scores] == [True] * 4
    assert run("lab flows score network flows --json")["accuracy"] > 0.96


@pytest.fixture(scope="module")
def cidds(tmp_path_factory):
    """Made-up rows in CIDDS-001's format, and a detector trained on them."""
    folder, random, rows = tmp_path_factory.mktemp("cidds"), np.random.default_rng(0), [HEADER]
    for port in random.integers(1, 1000, 100):
        sized = DOWNLOAD.replace("1.2 M", random.choice(["1.2 M", "14.0 M", "800000"]))
        rows += f"{sized},normal,---,---,---\n", f"{SCAN},attacker,portScan,1,nmap args: -sS\n"
        rows[-1] = rows[-1].replace(",23,", f",{port},")
    (folder / "flows.csv").write_text("".join([*rows, f"{SCAN},unknown,---,---,---\n"]))
    lab.train_detector(folder / "flows.csv", folder / "network", quick=True)
    return folder / "network", folder / "flows.csv"


def test_cidds_flows_give_one_result_however_they_are_saved(run, cidds):
    network, flows = cidds
    clean, text = run("lab flows score --json", network, flows), flows.read_text()
    assert (clean["flows"], clean["accuracy"]) == (200, 1)
    for saved in (
        "\ufeffFlows of week 1\n\n" + text.replace(",", ";").replace("\n", "\r\n\r\n"),
        text.upper().replace("\n", ",\n").replace(",", "\t"),
        text.replace("1.2 M", "1200000").replace(".AP.SF", "0xdb"),
    ):
        Path("flows.csv").write_text(saved)
        assert run("lab flows score --json", network, "flows.csv") == clean
    for old, new, cause in (
        ("14.0 M", "lots", "'lots' is not a count"),
        ("attacker", "evil", "line 3: The class 'evil'"),
        ("Packets,Bytes", "Bytes,Packets", "the columns must be"),
    ):
        Path("flows.csv").write_text(text.replace(old, new))
        assert cause in run("lab flows score", network, "flows.csv", status=1)


def test_a_log_is_followed_through_half_lines_bad_lines_and_rotation(run, cidds):
    (log := Path("log").resolve()).write_text(f"{HEADER}{DOWNLOAD}\n{SCAN}\n{SCAN[:30]}")
    events = Queue()

    def follow():
        alerts = lab.follow_flows(cidds[0], log, notify=events.put)
        for _ in range(3):
            events.put(next(alerts).line)

    threading.Thread(target=follow, daemon=True).start()
    assert events.get(timeout=60) == 3
    with log.open("a") as file:
        file.write(f"{SCAN[30:]}\n\x00nonsense\n")
    assert events.get(timeout=60).startswith("Line 5 is passed over.")
    assert events.get(timeout=60) == 4
    log.rename("log.1")
    log.write_text(f"{SCAN}\n")
    assert events.get(timeout=60) == 1
    assert "10.0.0.66:51357 to 10.0.0.9:23" in run("lab flows watch --once", cidds[0], log)
