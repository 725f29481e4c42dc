import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from tools.programs import ROOT

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A clean environment, from the Docker image's own install command. It has no torch."""
    folder, dockerfile = tmp_path_factory.mktemp("venv"), (ROOT / "docker/Dockerfile").read_text()
    (line,) = re.findall(r"^RUN python (.*pip install.*)", dockerfile, re.M)
    command = line.replace("/opt/coprime", str(folder)).replace("/source", str(ROOT))
    subprocess.run(f"{sys.executable} {command} --no-compile", shell=True, check=True, env=CLEAN)
    return folder / "bin"


def test_the_wheel_holds_the_five_packages_and_nothing_else(wheel):
    folders = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    packages = {"coprime", "coprime_node", "coprime_ml", "coprime_ledger", "coprime_rns"}
    assert {folder for folder in folders if not folder.endswith(".dist-info")} == packages


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_clean_install(source, programs, wheel, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    install = [
        programs / "pip",
        "install",
        "--quiet",
        "--force-reinstall",
        "--no-deps",
        requirement,
    ]
    subprocess.run(install, check=True, env=CLEAN)
    demo = [programs / "coprime", "demo", "--json"]
    report = json.loads(subprocess.check_output(demo, cwd=tmp_path, env=CLEAN))
    assert report["statistics_identical"] is report["restored"] is report["audit_ok"] is True
