"""A member's own Kubo: in the private swarm, with no discovery, no gateway and no telemetry."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from coprime_ledger.errors import Unavailable
from coprime_node.blocks.kubo import KuboStore
from coprime_node.disk import write_atomically
from coprime_node.home import Home
from coprime_node.service import programs
from coprime_node.service.processes import Supervisor
from coprime_node.settings import LOOPBACK, HostPort

REPOSITORY = "ipfs"

SETTINGS: dict[str, Any] = {
    "Addresses.API": f"/ip4/{LOOPBACK}/tcp/0",
    "Addresses.Gateway": [],
    "AutoConf.Enabled": False,
    "AutoNAT.ServiceMode": "disabled",
    "AutoTLS.Enabled": False,
    "Bootstrap": [],
    "DNS.Resolvers": {},
    "Discovery.MDNS.Enabled": False,
    "HTTPRetrieval.Enabled": False,
    "Internal.Bitswap.BroadcastControl.Enable": False,
    "Ipns.DelegatedPublishers": [],
    "Provide.Enabled": False,
    "Routing.DelegatedRouters": [],
    "Routing.Type": "none",
    "Swarm.DisableNatPortMap": True,
    "Swarm.EnableHolePunching": False,
    "Swarm.RelayClient.Enabled": False,
    "Swarm.RelayService.Enabled": False,
    **{
        f"Swarm.Transports.Network.{transport}": False
        for transport in ("QUIC", "Relay", "WebRTCDirect", "WebTransport", "Websocket")
    },
}


def multiaddress(place: HostPort) -> str:
    return f"/{'ip4' if place.is_ip else 'dns4'}/{place.host}/tcp/{place.port}"


def store_of(home: Home) -> KuboStore:
    return KuboStore((home.path / REPOSITORY / "api").read_text, _token(home))


def start(supervisor: Supervisor, home: Home, swarm_key: bytes) -> None:
    place = HostPort.parse(home.settings.address)
    start_at(supervisor, home.path / REPOSITORY, swarm_key, place, _token(home))


def start_at(
    supervisor: Supervisor, repository: Path, swarm_key: bytes, place: HostPort, token: str
) -> None:
    program = programs.kubo()
    environment = {"IPFS_PATH": str(repository), "IPFS_TELEMETRY": "off", "LIBP2P_FORCE_PNET": "1"}
    if not (repository / "config").exists():
        command = [str(program), "init", "--empty-repo", "--profile=test"]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, umask=0o077
        )
        if done.returncode:
            raise Unavailable(f"Kubo could not make {repository}: {done.stderr.decode()}")

    config = json.loads((repository / "config").read_text())
    own = {
        "Addresses.Swarm": [multiaddress(HostPort(place.interface, place.port))],
        # Other users of this machine, the relay's among them, can reach the port.
        "API.Authorizations": {
            "node": {"AuthSecret": f"bearer:{token}", "AllowedPaths": ["/api/v0"]}
        },
    }
    for path, value in (SETTINGS | own).items():
        *parents, name = path.split(".")
        section = config
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
    # A receipt says that a share is on the disk, and by default Kubo does not wait for that.
    for mount in config["Datastore"]["Spec"]["mounts"]:
        if mount["type"] == "flatfs":
            mount["sync"] = True
    write_atomically(repository / "config", json.dumps(config, indent=2).encode())
    write_atomically(
        repository / "swarm.key", f"/key/swarm/psk/1.0.0/\n/base16/\n{swarm_key.hex()}\n".encode()
    )
    (repository / "api").unlink(missing_ok=True)
    supervisor.start("kubo", program, "daemon", **environment)


def _token(home: Home) -> str:
    return home.vault.ensure(("kubo",)).hex()
