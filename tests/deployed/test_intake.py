"""`check`, `deid`, `dataset review`, and the listener with dcmtk as the PACS."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pydicom
import pytest

import coprime
from coprime_node.flower import certificates
from coprime_node.service.programs import from_conda
from tests.deployed.conftest import PROGRAMS, cli, served

FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def mixed(folders, tmp_path):
    """A hospital's folder, with an ultrasound image, a damaged file and a stray one."""
    folder = shutil.copytree(folders[0], tmp_path / "CANARY")
    shutil.copy(FILES / "examples_palette.dcm", folder / "echo")
    shutil.copy(FILES / "MR_truncated.dcm", folder / "cut.dcm")
    (folder / "notes.doc").write_bytes(b"CANARY" * 100)
    with (folder / "labels.csv").open("a") as labels:
        labels.write("\necho,lesion,train\ncut.dcm,clear,train\nlost.dcm,clear,train\n")
    return folder


def test_check_counts_and_names_each_problem_and_changes_nothing(folders, mixed):
    clean, before = cli("check", folders[0], "--json"), contents(mixed)
    assert (clean["patients"], clean["held"], clean["problems"]) == (15, 0, [])
    assert sum(clean["labels"].values()) == clean["images"] == len(list(folders[0].glob("*.dcm")))
    found = cli("check", mixed, "--json", status=1)
    assert (found["images"], found["patients"], found["held"]) == (clean["images"] + 1, 16, 1)
    lost, cut = found["problems"]
    assert (lost["where"].startswith("labels.csv, line"), cut["where"]) == (True, "cut.dcm")
    assert contents(mixed) == before
    assert (
        "not a folder" in cli("check", mixed / "nowhere", "--json", status=1)["problems"][0]["what"]
    )


def test_deid_keeps_its_key_outside_and_uses_it_again(mixed, tmp_path):
    before, slices = contents(mixed), len(list(mixed.glob("PHANTOM*")))
    first, second = (cli("deid", mixed, tmp_path / name, "--json", status=1) for name in "ab")
    assert (first["written"], first["held"], first["failed"], first["skipped"]) == (slices, 1, 2, 1)
    assert [problem["where"] for problem in second["problems"]] == ["cut.dcm", "notes.doc"]
    written = contents(tmp_path / "a")
    assert (written, len(written), contents(mixed)) == (contents(tmp_path / "b"), slices, before)
    everything = b"".join(name.encode() + data for name, data in written.items())
    assert not any(canary in everything for canary in (b"CANARY", b"PHANTOM"))
    assert Path(first["key_file"]).stat().st_mode & 0o077 == 0

    cli("deid", mixed, tmp_path / "c", "--key-file", tmp_path / "key", "--with-held", status=1)
    assert not contents(tmp_path / "c").keys() & written.keys()
    assert len(contents(tmp_path / "c" / "held")) == 1
    assert "whoever has it" in cli(
        "deid", mixed, tmp_path / "d", "--key-file", tmp_path / "d" / "k", status=1
    )
    assert "inside one another" in cli("deid", mixed, mixed / "out", status=1)
    assert "odd group" in cli(
        "deid", mixed, tmp_path / "e", "--keep-private", "0010,X,10", status=1
    )


def test_every_core_gives_the_same_files_as_one(tmp_path, monkeypatch):
    coprime.write_phantoms(source := tmp_path / "source", 60)
    for name, seconds in ("one", 1e9), ("all", 0):
        monkeypatch.setattr("coprime_node.parallel.ALONE_SECONDS", seconds)
        assert coprime.deidentify(source, tmp_path / name).written > 100
    assert contents(tmp_path / "one") == contents(tmp_path / "all")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with served(tmp_path_factory.mktemp("served") / "net") as testnet:
        yield testnet.homes["hospital-1"]


def test_a_steward_reviews_from_the_command_line(home, mixed, tmp_path):
    assert "1 are held" in cli("dataset", "add", mixed, "--name", "mixed", "--home", home)
    assert "Held for review: 1 lesion." in cli("dataset", "show", "mixed", "--home", home)
    review = "dataset", "review", "mixed", "--sheet", tmp_path / "sheet.png", "--home", home
    (waiting,) = cli(*review, "--json")["waiting"]
    assert (waiting["reason"], (tmp_path / "sheet.png").exists()) == ("ultrasound", True)
    assert "--file, --device or --all" in cli(*review, "--drop", status=2)
    cli(
        *review,
        "--device",
        waiting["device_id"],
        "--mask",
        "0,0,800,60",
        "--steward",
        "Data office",
    )
    assert "Data office chose to mask 1 files" in cli(*review)
    assert cli("dataset", "show", "mixed", "--home", home, "--json")["held"] == {}


@contextmanager
def listener(home, name, *options):
    command = [PROGRAMS / "coprime", "dataset", "listen", name, "--allow", "PACS", "--port", "0"]
    with subprocess.Popen(
        [*command, "--home", home, *options], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            process.port = process.stdout.readline().strip()
            yield process
        finally:
            process.kill()


def pacs(program, listener, *arguments, title="PACS"):
    """Returns whether dcmtk was told that all went well."""
    # pynetdicom installs programs with the same names, so dcmtk is found by one that it lacks.
    path = from_conda("dcmdump", "dcmtk").with_name(program)
    dictionaries = ":".join(map(str, path.parent.parent.glob("share/dcmtk*/dicom.dic")))
    command = [path, "-v", "-aet", title, "-aec", "COPRIME", "127.0.0.1", listener.port, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, env={"DCMDICTPATH": dictionaries}
    )
    return not done.returncode and "Success" in done.stdout + done.stderr


def test_what_a_pacs_was_told_is_stored_survives_a_kill_and_waits_for_its_labels(
    home, folders, tmp_path
):
    files = sorted(folders[1].glob("*.dcm"))
    with listener(home, "pushed") as running:
        assert pacs("echoscu", running)
        assert not pacs("storescu", running, files[0], title="STRANGER")
        assert pacs("storescu", running, *files, files[0])
        assert pacs("storescu", running, "-xr", FILES / "MR_small_RLE.dcm")
        nobody = pydicom.dcmread(files[0])
        del nobody.PatientID
        nobody.save_as(tmp_path / "nobody.dcm")
        assert not pacs("storescu", running, tmp_path / "nobody.dcm")
    assert f"{len(files) + 1} images await labels" in cli("node", "status", "--home", home)
    assert not any(
        b"PHANTOM" in data or b"DICM" in data for data in contents(home / "inbox").values()
    )

    patients = coprime.read_folder(folders[1]).patients
    (tmp_path / "late.csv").write_text(
        "\n".join(["patient,label,split", *(f"{p},clear,{split}" for p, split in patients.items())])
    )
    added = cli("dataset", "label", "pushed", tmp_path / "late.csv", "--home", home, "--json")
    assert (added["images"], added["unlabelled"], added["problems"]) == (len(files) + 1, 1, [])
    assert not contents(home / "inbox")
    # A file is the same file whether it was pushed or copied.
    assert (
        cli("dataset", "add", folders[1], "--name", "pushed", "--home", home, "--json")["new"] == 0
    )


def test_a_file_that_cannot_be_stored_is_not_acknowledged(home, folders):
    (home / "inbox").mkdir(exist_ok=True)
    (home / "inbox").rename(home / "inbox-away")
    (home / "inbox").touch()
    try:
        with listener(home, "blocked") as running:
            assert not pacs("storescu", running, next(folders[2].glob("*.dcm")))
    finally:
        (home / "inbox").unlink()
        (home / "inbox-away").rename(home / "inbox")
    assert "blocked" not in cli("node", "status", "--home", home)


def test_a_push_past_the_size_limit_is_cut_off(home, tmp_path, monkeypatch):
    dataset = pydicom.dcmread(FILES / "CT_small.dcm")
    dataset.NumberOfFrames, dataset.PixelData = 200, dataset.PixelData * 200
    dataset.save_as(large := tmp_path / "large.dcm")
    monkeypatch.setattr("coprime_node.service.listener.MAX_FILE_BYTES", 1 << 20)
    with (
        coprime.Member.open(home) as member,
        member.datasets.listen("big", callers=["PACS"], port=0) as port,
    ):
        running = SimpleNamespace(port=str(port))
        assert not pacs("storescu", running, large)
        assert pacs("storescu", running, FILES / "CT_small.dcm")


def test_with_tls_a_plain_caller_and_one_without_a_certificate_are_turned_away(
    home, folders, tmp_path
):
    authority, certificate, key = (
        tmp_path / name for name in ("ca.pem", "certificate.pem", "key.pem")
    )
    authority.write_text(certificates.authority(secret := certificates.new_key()))
    for path, data in zip(
        (certificate, key), certificates.issue(secret, ["127.0.0.1"]), strict=True
    ):
        path.write_bytes(data)
    tls, file = ("--certificate", certificate, "--key", key), next(folders[2].glob("*.dcm"))
    with listener(home, "secure", *tls) as running:
        assert pacs("storescu", running, "+tla", "+cf", authority, file)
        assert not pacs("storescu", running, "-ta", "2", file)
    with listener(home, "secure", *tls, "--caller-authority", authority) as running:
        assert not pacs("storescu", running, "+tla", "+cf", authority, file)
