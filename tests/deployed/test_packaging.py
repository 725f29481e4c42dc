"""What can be checked of the compose file and the systemd units without starting them."""

import json
import shutil
import subprocess
import sys

import pytest
import rlp
from eth_keys import KeyAPI

from coprime_node.service.processes import Supervisor
from coprime_node.service.programs import from_conda
from coprime_node.service.servers import free_port
from coprime_node.testnet.real import start_anvil
from tests.deployed.conftest import PROGRAMS, cli, environment
from tools.programs import ROOT


@pytest.fixture(scope="module")
def services():
    program = from_conda("docker-compose", "docker-compose")
    command = [program, "-f", ROOT / "docker" / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


def test_compose_publishes_no_port_and_keeps_relays_away_from_homes_and_the_chain(services):
    assert not any("ports" in service for service in services.values())
    for name in "trustee", "north", "south":
        relay = services[f"{name}-relay"]
        assert [volume["source"] for volume in relay["volumes"]] == [f"{name}-relay"]
        assert (relay["user"], list(relay["networks"])) == ("relay", ["members"])


def test_the_genesis_names_each_validators_key_and_address(services, tmp_path):
    command = [
        sys.executable,
        ROOT / "docker" / "genesis.py",
        tmp_path,
        *services["genesis"]["command"],
    ]
    subprocess.run(command, check=True)
    genesis = (tmp_path / "genesis.json").read_text()
    _, validators, *rest = rlp.decode(bytes.fromhex(json.loads(genesis)["extraData"][2:]))
    assert (len(validators), rest) == (4, [[], b"", []])
    for number, peer in enumerate(json.loads((tmp_path / "static-nodes.json").read_text()), 1):
        secret = bytes.fromhex((tmp_path / f"validator-{number}.key").read_text()[2:])
        key = KeyAPI.PrivateKey(secret).public_key
        address = services[f"validator-{number}"]["networks"]["chain"]["ipv4_address"]
        assert peer == f"enode://{key.to_hex()[2:]}@{address}:30303"
        assert key.to_canonical_address() in validators
    subprocess.run(command, check=True)
    assert (tmp_path / "genesis.json").read_text() == genesis


def test_the_founding_script_admits_everyone_and_can_be_run_again(tmp_path):
    with Supervisor() as supervisor:
        command = [ROOT / "docker" / "found.sh", tmp_path, start_anvil(supervisor, free_port())]
        for _ in range(2):
            subprocess.run(command, env=environment(), check=True)
        listed = cli("member", "list", "--home", tmp_path / "south" / "home", "--json")
    assert [m["name"] for m in listed["members"]] == ["trustee", "north", "south", "researcher"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_systemd_units_are_valid(tmp_path):
    for unit in (ROOT / "systemd").iterdir():
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/coprime/bin", str(PROGRAMS))
        )
    done = subprocess.run(
        ["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (done.returncode, "coprime" in done.stderr) == (0, False), done.stderr
