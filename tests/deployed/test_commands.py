"""The command line against `coprime testnet up`."""

import json
import shutil

import pytest

import coprime
from coprime import read_folder
from tests.conftest import eventually
from tests.deployed.conftest import cli, served


@pytest.fixture(scope="module")
def homes(tmp_path_factory, folders):
    with served(tmp_path_factory.mktemp("served") / "net") as testnet:
        cli("dataset", "add", folders[0], "--name", "heads", "--home", testnet.homes["hospital-1"])
        yield testnet.homes


def test_a_testnet_comes_back_with_everything_after_kill_9(tmp_path, folders):
    with served(tmp_path / "net", "--hospitals", "2", "--trustees", "1") as first:
        owner, researcher = first.homes["hospital-1"], first.homes["researcher"]
        dataset = cli("dataset", "add", folders[0], "--home", owner, "--json")["dataset"]
        study = cli(
            "study", "propose", dataset, "--features", "pixels", "-q", "--home", researcher
        ).strip()
        cli("study", "approve", study, "--home", owner)
        first.kill()
    status = cli("node", "status", "--home", owner, status=1)
    assert "Start it: coprime testnet up" in status
    assert "did not answer" in cli("dataset", "list", "--home", owner, status=1)

    moved = shutil.move(tmp_path / "net", tmp_path / "moved")
    with served(moved) as second:
        assert list(second.homes) == ["hospital-1", "hospital-2", "researcher", "trustee-1"]
        assert "is complete" in cli("study", "wait", study, "--home", second.homes["researcher"])
        got = cli(
            "dataset",
            "get",
            dataset,
            tmp_path / "out",
            "--home",
            second.homes["hospital-1"],
            "--json",
        )
        assert got["files"] == len(read_folder(folders[0]).sources)
        assert "already open" in cli("testnet", "up", moved, status=1)


def test_the_same_folder_again_is_a_new_version_and_its_name_stays_at_home(
    homes, folders, tmp_path
):
    folder, home = shutil.copytree(folders[1], tmp_path / "CANARY"), homes["hospital-2"]
    header, *rows = (folder / "labels.csv").read_text().splitlines()
    (folder / "labels.csv").write_text("\n".join([header, *rows[:-4]]))
    first = cli("dataset", "add", folder, "--home", home, "--json")
    assert (first["name"], first["version"], len(first["problems"])) == ("dataset-1", 1, 4)
    (folder / "labels.csv").write_text("\n".join([header, *rows]).replace("lesion", "=1+1"))
    second = cli("dataset", "add", folder, "--home", home, "--json")
    assert (second["dataset"], second["version"], second["new"]) == (first["dataset"], 2, 4)
    assert "CANARY" not in json.dumps(
        cli("dataset", "list", "--home", homes["researcher"], "--json")
    )

    cli("dataset", "get", "dataset-1", out := tmp_path / "out", "--home", home)
    assert ",'=1+1," in (out / "labels.csv").read_text()
    assert (read_folder(out).classes, len(read_folder(out).sources)) == (
        ["=1+1", "clear"],
        len(rows),
    )
    assert "is in use" in cli("dataset", "get", "dataset-1", out, "--home", home, status=1)


def test_a_steward_reads_the_cost_and_later_who_approved(homes):
    owner, title = homes["hospital-1"], "Lesions\x1b[2J"
    terms = (
        "hospital-1/heads",
        "--features",
        "Pixels",
        "--title",
        title,
        "--purpose",
        "Public health",
    )
    study = cli("study", "propose", *terms, "-q", "--home", homes["researcher"]).strip()
    assert f"coprime study show {study[:12]}" in cli("node", "status", "--home", owner)
    shown = cli("study", "show", study[:8], "--home", owner)
    for words in "14 of your patients", "Only researcher receives", "public-health", "after it: 2":
        assert words in shown
    assert "\x1b" not in shown
    assert "Your patients" not in cli("study", "show", study, "--home", homes["researcher"])

    cli("study", "approve", study, "--steward", "Data office", "--ethics", "REC 1", "--home", owner)
    stake = cli("study", "show", study, "--home", owner, "--json")["stake"]
    assert (stake["approval"]["steward"], stake["approval"]["ethics"]) == ("Data office", "REC 1")
    assert (stake["epsilon_before"], round(stake["epsilon_after"], 3), stake["studies_left"]) == (
        0,
        4,
        2,
    )
    assert b"REC 1".hex() not in (owner.parent / "chain.jsonl").read_text()


def test_a_refusal_ends_a_wait_with_the_owners_name(homes):
    researcher, owner = homes["researcher"], homes["hospital-1"]
    terms = "hospital-1/heads", "--features", "pixels", "--privacy", "exact"
    study = cli("study", "propose", *terms, "-q", "--home", researcher).strip()
    assert "NOT PRIVATE" in cli("study", "show", study, "--home", owner)
    assert "--allow-exact" in cli("study", "approve", study, "--home", owner, status=1)
    waited = cli("study", "wait", study, "--timeout", 0, "--home", researcher, status=1)
    assert "needs approval from hospital-1" in waited
    cli("study", "refuse", study, "--home", owner)
    assert "refused by hospital-1" in cli("study", "wait", study, "--home", researcher, status=1)


def test_a_hospital_joins_is_suspended_and_returns(homes, folders, tmp_path):
    home = tmp_path / "west"
    voters = [homes["hospital-1"], homes["hospital-2"], homes["hospital-3"]]
    cli("node", "init", voters[0].parent / "consortium.json", "--name", "west", "--home", home)
    assert "not an active member" in cli("dataset", "add", folders[2], "--home", home, status=1)
    with coprime.Member.open(home) as west:
        west.members.card().save(card := tmp_path / "west.card")
        motion = cli("member", "propose", card, "--home", voters[0], "--json")
        assert (motion["fingerprint"], motion["needed"]) == (west.members.card().fingerprint, 2)
        assert "is carried" in cli("member", "vote", motion["number"], "--home", voters[1])
        assert west.datasets.add(folders[2]).dataset.stored

        for voter in voters:
            cli("member", "propose", "--suspend", "west", "--home", voter)
        assert "west is suspended" in cli("node", "status", "--home", home, status=1)
        for voter in voters[:2]:
            cli("member", "propose", card, "--home", voter)
        eventually(lambda: west.status().ok)


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["dataset", "show", "nothing"], 1, "There is no dataset 'nothing'"),
        (["dataset", "withdraw", "hospital-1/heads"], 1, "belongs to hospital-1"),
        (["study", "show", "12"], 1, "at least 8"),
        (["study", "propose"], 1, "one or more datasets"),
        (["study", "propose", "--template", "nowhere.toml"], 1, "nowhere.toml"),
        (["member", "vote", "99"], 1, "No motion 99"),
        (["member", "propose", "/dev/null"], 1, "cannot be read"),
        (["member", "propose"], 2, "either a card"),
        (["node", "run"], 1, "coprime testnet up"),
        (["node", "init", "--name", "x"], 2, "consortium file"),
        (
            ["node", "init", "--name", "St Mary", "--found", "--rpc", "http://a", "--hub", "a:1"],
            1,
            "lower-case",
        ),
        (["node", "init", "--name", "x", "--found", "--rpc", "a:1", "--hub", "a:1"], 1, "http://"),
    ],
)
def test_errors_name_their_cause(homes, arguments, status, reason):
    assert reason in cli(*arguments, "--home", homes["researcher"], status=status)
