"""The tutorial, the deployment page and the API page, run as they are written."""

import grp
import os
import pwd
import re
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
from safetensors import safe_open
from typer.main import get_command

import coprime
from coprime.cli.app import app
from coprime_node.service.processes import Supervisor
from coprime_node.service.servers import free_port
from coprime_node.testnet.real import start_anvil
from tests.conftest import eventually
from tests.deployed.conftest import PROGRAMS, cli, code_blocks, environment, served
from tools.programs import ROOT


def shell(script, cwd, **variables):
    command, env = ["bash", "-euc", script], environment() | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_tutorial(tmp_path):
    first, *rest = code_blocks("tutorial.md", "sh")
    assert first == "coprime testnet up net\n"
    with served(tmp_path / "net"):
        printed = shell("".join(rest), tmp_path)
    assert printed.count("is complete.") == 2
    assert "from --method federated (advised)" in printed
    assert re.search(r"heads +\d+ +0\.\d+ \(0\.\d+ to", printed)
    assert (tmp_path / "model.onnx.md").exists()
    assert "from ε = 0.00 to 4.00, of a lifetime budget of 8" in printed
    assert "of hospital-1: spent" in printed
    with safe_open(tmp_path / "model.safetensors", "numpy") as model:
        assert model.get_tensor("weights").shape == (2, 576)
    assert len(coprime.read_folder(tmp_path / "lesions").patients) == 20
    assert re.search(r"Receipt for erasure .*: complete\.", printed)
    assert "so it can lose 1 more" in printed
    assert "erasures: passed" in printed
    assert len(coprime.read_folder(tmp_path / "restored").patients) == 299


def test_the_api_page(tmp_path):
    for seed, name in enumerate(["north", "south", "west"]):
        coprime.write_phantoms(tmp_path / name, 60, seed)
    script = code_blocks("api.md", "python")[0]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert ("accuracy=" in printed, printed.count("passed")) == (True, 5)


def test_the_command_reference_lists_every_command_and_option():
    def commands(group, path):
        for name, command in group.commands.items():
            nested = hasattr(command, "commands")
            yield from commands(command, [*path, name]) if nested else [([*path, name], command)]

    rows = (ROOT / "docs" / "commands.md").read_text().splitlines()
    for path, command in commands(get_command(app), []):
        (row,) = (row for row in rows if re.match(rf"\| `{' '.join(path)}[ `]", row))
        shown = {p.opts[0] for p in command.params if p.opts[0][0] == "-" and not p.hidden}
        assert set(re.findall(r"--[a-z-]+", row)) == shown - {"--home", "--json"}, path


@pytest.fixture(scope="module")
def outsider():
    """How to run Python as a user who shares only a group with us, or None if nobody can."""
    if os.geteuid():
        return None
    path = os.pathsep.join([sysconfig.get_path("purelib"), *map(str, ROOT.iterdir())])
    options = {
        "user": pwd.getpwnam("nobody").pw_uid,
        "group": grp.getgrnam("root").gr_gid,
        "extra_groups": [],
        "cwd": "/",
        "env": {"PYTHONPATH": path, "PATH": os.defpath},
    }
    for python in sys.executable, f"/usr/bin/python3.{sys.version_info.minor}":
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(
                [python, "-c", "import coprime_node.flower.relay"], check=True, **options
            )
            return python, options
    return None


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, outsider):
    """The deployment page's consortium. South's relay is a process apart, as under systemd."""
    folder = tmp_path_factory.mktemp("deployment")
    with ExitStack() as stack:
        rpc = start_anvil(stack.enter_context(Supervisor()), free_port())
        relay = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        relay.chmod(0o750)

        def start(command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.terminate)

        for block in code_blocks("deployment.md", "sh"):
            script = block.replace("http://chain.example.org:8545", rpc)
            script = re.sub(r"\w+\.example\.org:\d+", lambda _: f"127.0.0.1:{free_port()}", script)
            home = folder / re.match(r"# On (\w+)", script)[1]
            if not script.endswith("coprime node run\n"):
                # These members share a machine, so they cannot all have the usual port.
                shell(
                    script.replace("node init", "node init --monitor-port 0"),
                    folder,
                    COPRIME_HOME=home,
                )
                continue
            apart = ["--relay-folder", relay] if home.name == "south" else []
            start([PROGRAMS / "coprime", "node", "run", "--home", home, *apart])
            if apart:
                python, options = outsider or (sys.executable, {})
                start([python, "-m", "coprime", "node", "relay", relay], **options)
        yield folder, start


def test_two_hospitals_a_trustee_and_a_late_researcher_finish_a_study(deployed, folders):
    folder, start = deployed
    north, south, late = (folder / name for name in ("north", "south", "late"))
    for home, images in (north, folders[0]), (south, folders[1]):
        eventually(lambda home=home: coprime.Member.open(home).status().ok)
        cli("dataset", "add", images, "--name", "heads", "--home", home)
    before = {path: path.read_bytes() for path in folder.glob("*/*.json")}

    joining = "node", "init", folder / "consortium.json", "--name", "late", "--role", "researcher"
    cli(*joining, "--monitor-port", 0, "--home", late)
    start([PROGRAMS / "coprime", "node", "run", "--home", late])
    assert "not an active member" in cli("node", "status", "--home", late, status=1)
    shell(f"coprime member card --home {late} > late.card", folder)
    for voter in north, south:
        cli("member", "propose", folder / "late.card", "--home", voter)
    eventually(lambda: coprime.Member.open(late).status().ok)

    proposal = "study", "propose", "north/heads", "south/heads", "--features", "pixels", "-q"
    study = cli(*proposal, "--home", late).strip()
    for home in north, south:
        cli("study", "approve", study, "--home", home)
    finished = cli("study", "wait", study, "--timeout", 200, "--home", late, "--json")
    assert (finished["status"], finished["roster"]) == (
        "completed",
        ["trustee", "north", "south"],
    )
    # The daemons were never restarted, and nobody's settings changed.
    assert before == {path: path.read_bytes() for path in before}
    with coprime.Member.open(south) as member:
        assert coprime.audit.verify(member.ledger, member.fingerprint).ok
        member._node.sync()
        assert member._node.identity.generation == 1


def test_the_relays_user_can_read_neither_the_home_nor_kubos_api(deployed, outsider):
    if not outsider:
        pytest.skip("there is no other user here who can run this Python")
    folder, _ = deployed
    python, options = outsider
    # Through an open descriptor, so that only the home's own permissions are in the way.
    descriptor = os.open(folder / "south", os.O_RDONLY)
    script = f"import os; os.open('node.db', os.O_RDONLY, dir_fd={descriptor})"
    tried = subprocess.run(
        [python, "-c", script], pass_fds=[descriptor], capture_output=True, **options
    )
    os.close(descriptor)
    assert b"PermissionError" in tried.stderr
    port = eventually((folder / "south" / "ipfs" / "api").read_text).rpartition("/")[2]
    assert httpx.post(f"http://127.0.0.1:{port}/api/v0/pin/ls").status_code == 403
