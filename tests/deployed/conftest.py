import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from coprime.demo.phantoms import write_phantoms
from tools.programs import ROOT

PROGRAMS = Path(sys.executable).parent


def environment():
    return os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}


def cli(*arguments, status=0):
    """Run a command. With --json, return what it printed as data."""
    done = subprocess.run(
        [PROGRAMS / "coprime", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return (
        json.loads(done.stdout)
        if "--json" in arguments and done.stdout
        else done.stdout + done.stderr
    )


@contextmanager
def served(folder, *options):
    """`coprime testnet up`, once it says that it is ready."""
    command = [PROGRAMS / "coprime", "testnet", "up", folder, "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            homes = json.loads(process.stdout.readline())["homes"]
            process.homes = {name: Path(home) for name, home in homes.items()}
            yield process
        finally:
            process.terminate()
            try:
                process.wait(120)
            finally:
                process.kill()


def descendants(pid):
    """The command lines of the processes that this one started, at any depth, by id."""
    found = {}
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread or a process can end while it is being looked at.
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, listing.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
                found |= descendants(child)
    return found


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Three hospitals' images, with a split, so that every testnet seals the same rows."""
    root = tmp_path_factory.mktemp("folders")
    for seed in range(3):
        write_phantoms(folder := root / f"CANARY-{seed}", patients=15, seed=seed)
        _, *rows = (folder / "labels.csv").read_text().splitlines()
        splits = (f"{row},{'test' if '00-' in row else 'train'}" for row in rows)
        (folder / "labels.csv").write_text("\n".join(["file,label,split", *splits]))
    return sorted(root.iterdir())
