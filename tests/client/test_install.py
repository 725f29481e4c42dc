import json
import re
import subprocess
import sys
import venv
import zipfile

import pytest

from tools.programs import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_images_install_command_gives_a_working_command(tmp_path):
    (line,) = re.findall(
        r"^RUN python (.*pip install.*)", (ROOT / "docker/Dockerfile").read_text(), re.M
    )
    command = line.replace("/opt/coprime", str(tmp_path)).replace("/source", str(ROOT))
    subprocess.run(f"{sys.executable} {command}", shell=True, check=True)
    assert b"matches the RTL" in subprocess.check_output(
        [tmp_path / "bin/coprime", "node", "selftest"]
    )


def test_the_wheel_holds_the_five_packages_and_nothing_else(wheel):
    folders = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    packages = {"coprime", "coprime_node", "coprime_ml", "coprime_ledger", "coprime_rns"}
    assert {folder for folder in folders if not folder.endswith(".dist-info")} == packages


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_clean_install(source, wheel, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run(
        [programs / "pip", "install", "--quiet", "--no-compile", requirement], check=True
    )
    report = json.loads(
        subprocess.check_output([programs / "coprime", "demo", "--json"], cwd=tmp_path)
    )
    assert report["statistics_identical"] is report["restored"] is report["audit_ok"] is True
