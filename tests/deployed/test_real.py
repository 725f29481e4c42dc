"""A testnet on anvil, Kubo and a SuperLink, and the suite that it shares with the embedded one."""

import hashlib
import json
import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from flwr.proto.control_pb2 import ListNodesRequest

import coprime
from coprime import Examples, Statistics, Unavailable
from coprime_ml.privacy import rho_of
from coprime_node.flower import bundle, hub, relay
from coprime_node.flower.calls import ROUND_PATH, Call, HubClient
from coprime_node.flower.carrier import Pending
from coprime_node.flower.certificates import trusting
from coprime_node.flower.runtime import SuperLink
from coprime_node.service.status import RUNNING, Running
from coprime_node.studies import budget
from coprime_node.studies.plan import Plan
from tests.conftest import eventually
from tests.deployed.conftest import cli, descendants, served

HOSPITALS = ["hospital-1", "hospital-2", "hospital-3"]
DATASETS = [f"{name}/heads" for name in HOSPITALS]


@pytest.fixture(scope="module")
def real(tmp_path_factory, folders):
    with served(tmp_path_factory.mktemp("real") / "net", "--real") as testnet:
        for name, folder in zip(HOSPITALS, folders, strict=True):
            cli("dataset", "add", folder, "--name", "heads", "--home", testnet.homes[name])
        testnet.members = {
            name: coprime.Member.open(h, timeout=200) for name, h in testnet.homes.items()
        }
        yield testnet
        started = descendants(testnet.pid)
        scratches = [running(h).scratch for h in testnet.homes.values()]
    assert testnet.returncode == 0
    assert not [command for pid, command in started.items() if Path(f"/proc/{pid}").exists()]
    assert not any(scratch.exists() for scratch in scratches)


@pytest.fixture(params=["in-process Grid", "SuperLink"])
def flower(request, folders):
    """The members, and a function that sends any message to the custodians as the researcher."""
    if request.param == "SuperLink":
        members = request.getfixturevalue("real").members
        node = members["researcher"]._node
        carry = HubClient(node, node.home.consortium.deployment).carry
    else:
        testnet = request.getfixturevalue("testnet")
        members = {name: testnet.member(name) for name in [*HOSPITALS, "researcher"]}
        for name, folder in zip(HOSPITALS, folders, strict=True):
            members[name].datasets.add(folder, "heads")
        node = members["researcher"]._node
        carry = node.carrier
    return members, lambda message: eventually(lambda: carry(message, node.sync().voters[:3]))


def running(home):
    return Running.load(home / RUNNING)


def process(real, *words, under=""):
    root = process(real, f"run {real.homes[under]}") if under else real.pid
    (pid,) = (p for p, line in descendants(root).items() if all(word in line for word in words))
    return pid


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def approved(members, **terms):
    study = members["researcher"].studies.propose(DATASETS, features="pixels", **terms)
    for name in HOSPITALS:
        members[name].studies.approve(study, allow_exact=True)
    return study


def request_of(members, study):
    node = members["researcher"]._node
    return Plan.read(node, node.sync().study(bytes.fromhex(study.id))).request()


def plaintext(members):
    own = [
        members[name].datasets.examples("heads", "train", features="pixels") for name in HOSPITALS
    ]
    return Statistics.of_rows(Examples.pool(own))


def exact_study_by_cli(homes):
    proposal = "study", "propose", *DATASETS, "--features", "pixels", "--privacy", "exact"
    study = cli(*proposal, "--home", homes["researcher"], "--json")["study"]
    for name in HOSPITALS:
        cli("study", "approve", study[:8], "--allow-exact", "--home", homes[name])
    return cli("study", "result", study, "--timeout", 200, "--home", homes["researcher"], "--json")


def test_the_command_line_gets_the_same_exact_statistics_from_both_testnets(
    real, folders, tmp_path
):
    with served(tmp_path / "net") as embedded:
        for name, folder in zip(HOSPITALS, folders, strict=True):
            cli("dataset", "add", folder, "--name", "heads", "--home", embedded.homes[name])
        digests = {exact_study_by_cli(net.homes)["statistics_sha256"] for net in (embedded, real)}
    assert digests == {hashlib.sha256(plaintext(real.members).entries.tobytes()).hexdigest()}


def test_a_federated_study_runs_its_rounds_through_the_superlink_and_kubo(real):
    settings = {"steps": 1, "calibration": {"centre_rounds": 1}}
    study = approved(real.members, method="federated", privacy="exact", settings=settings)
    model, node = real.members["researcher"].studies.result(study), real.members["researcher"]._node
    descent = Plan.read(node, node.state.study(bytes.fromhex(study.id))).arithmetic()
    own = [
        real.members[name].datasets.examples("heads", "train", features="pixels")
        for name in HOSPITALS
    ]
    assert (model.head.weights == descent.result(descent.rehearse(own))[1].weights).all()


def test_a_round_carries_an_approved_study(flower):
    members, _ = flower
    study = approved(members, privacy="exact")
    assert members["researcher"].studies.result(study).statistics == plaintext(members)


def test_an_unapproved_study_and_a_malformed_message_get_no_answer(flower):
    members, ask = flower
    study = members["researcher"].studies.propose(DATASETS, features="pixels")
    request = request_of(members, study).to_bytes()
    for message, reason in (request, "still needs approval"), (b'{"rho": 0}', "cannot be read"):
        answers = ask(message)
        assert (answers.replies, [reason in error for error in answers.errors]) == ([], [True] * 3)


def test_another_bundle_is_refused_before_the_daemon_hears_of_it(real):
    folder = running(real.homes["hospital-1"]).scratch / "hub"
    port = hub.HubSettings.load(folder / hub.SETTINGS).superlink_port
    superlink = SuperLink(f"127.0.0.1:{port}", (folder / hub.AUTHORITY).read_bytes())
    other = bundle.bundle(bundle.PROJECT.replace("1.0.0", "1.0.1"))
    nodes = [node.node_id for node in superlink._control.ListNodes(ListNodesRequest()).nodes_info]
    answers = superlink.round(b"{}", nodes, other)
    assert (answers.replies, answers.errors) == (
        [],
        ["This node runs only Coprime's relay bundle."] * 3,
    )


def test_the_bundle_has_the_hash_that_every_hospital_expects():
    assert (
        bundle.bundle_hash() == "17be288ad9c16c53955e206bd7af3c28a59f9492dcc9c914efe1aa707af0f95a"
    )


def test_the_hubs_port_has_no_control_api_and_serves_only_members(real):
    node = real.members["researcher"]._node
    deployment = node.home.consortium.deployment
    with httpx.Client(
        base_url=f"https://{deployment.hub}", verify=trusting(deployment.hub_authority)
    ) as port:
        for path in [
            "/v1/control/start-run",
            "/v1/control/list-nodes",
            "/v1/runtime/acquire-task",
            "/v1/fleet/%2e%2e/control/list-nodes",
            "/v1/fleet/..%2fcontrol%2flist-nodes",
        ]:
            assert port.post(path).status_code == 404
        protobuf = {"content-type": "application/protobuf"}
        assert port.post("/v1/fleet/pull-messages", headers=protobuf).status_code == 401
        unsigned = port.post(ROUND_PATH, content=Call(member=node.me, time=0).to_bytes())
        assert (unsigned.status_code, "signature" in unsigned.text) == (403, True)
        assert port.post(ROUND_PATH, content=bytes(20_000)).status_code == 413


def test_the_daemons_socket_takes_only_study_messages(real):
    path = running(real.homes["hospital-2"]).scratch / relay.SOCKET
    with httpx.Client(
        transport=httpx.HTTPTransport(uds=str(path)), base_url="http://daemon"
    ) as daemon:
        assert daemon.get("/metrics").status_code == daemon.post("/approve").status_code == 404
        assert daemon.post("/study", content=b"approve everything").status_code == 409
        assert daemon.post("/study", content=bytes(2000)).status_code == 413


def test_a_certificate_that_lacks_the_hubs_name_says_which(real):
    node = real.members["researcher"]._node
    deployment = node.home.consortium.deployment
    renamed = deployment.model_copy(
        update={"hub": deployment.hub.replace("127.0.0.1", "localhost")}
    )
    with pytest.raises(Unavailable, match="certificate lacks the name localhost"):
        HubClient(node, renamed).online()


def test_every_server_listens_on_loopback_only(real):
    sockets = set()
    for link in (
        link for pid in descendants(real.pid) for link in Path(f"/proc/{pid}/fd").glob("*")
    ):
        with suppress(FileNotFoundError):
            sockets.add(link.readlink().name)
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        for line in Path(f"/proc/net/{name}").read_text().splitlines()[1:]
    ]
    listening = [
        row[1].partition(":")[0]
        for row in rows
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    ]
    assert len(listening) >= 15
    assert set(listening) == {socket.inet_aton("127.0.0.1")[::-1].hex().upper()}


def test_two_commands_of_one_member_at_once_lose_no_transaction(real):
    def propose(number):
        options = "--features", "pixels", "--title", f"at once {number}"
        return cli(
            "study", "propose", DATASETS[0], *options, "--home", real.homes["researcher"], "--json"
        )

    with ThreadPoolExecutor(4) as pool:
        proposed = {study["study"] for study in pool.map(propose, range(4))}
    assert len(proposed & {study.id for study in real.members["researcher"].studies.list()}) == 4


def test_a_silent_custodian_holds_up_no_other_round(real):
    node = real.members["researcher"]._node
    carry = HubClient(node, node.home.consortium.deployment).carry
    silent, other = (node.sync().account(name) for name in ("hospital-2", "hospital-3"))
    with frozen(process(real, f"run {real.homes['hospital-2']}")):
        with pytest.raises(Pending):
            carry(b"first", [silent])
        assert eventually(lambda: carry(b"second", [other])).errors
    assert eventually(lambda: carry(b"first", [silent])).errors


def test_a_stopped_ipfs_is_named_and_started_again(real, folders):
    owner, holder = real.members["hospital-1"], real.members["hospital-2"]
    daemon = process(real, f"run {holder.home}")
    with frozen(daemon):
        os.kill(process(real, "ipfs daemon", under=holder.name), signal.SIGKILL)
        assert "Kubo's API did not answer" in cli("node", "status", "--home", holder.home, status=1)
        waiting = cli(
            "dataset",
            "add",
            folders[0],
            "--name",
            "again",
            "--timeout",
            3,
            "--home",
            owner.home,
            status=1,
        )
        assert "needs a receipt from hospital-2" in waiting
    assert owner.datasets.add(folders[0], "again").dataset.stored
    eventually(lambda: holder.status().ok)
    assert (
        'coprime_restarts_total{program="kubo"} 1.0'
        in httpx.get(f"{running(holder.home).monitor}/metrics").text
    )


def test_a_paused_chain_is_named_and_the_study_goes_on_afterwards(real):
    members, health = real.members, f"{running(real.homes['hospital-3']).monitor}/healthz"
    study = approved(members, epsilon=1)
    with frozen(process(real, "anvil")):
        eventually(lambda: "The ledger's endpoint did not answer" in httpx.get(health).text)
        assert httpx.get(health).status_code == 503
    assert members["researcher"].studies.wait(study).status == "completed"
    eventually(lambda: httpx.get(health).status_code == 200)


def test_a_deep_reorganisation_undoes_nothing_that_was_acknowledged(real, folders):
    members, researcher = real.members, real.members["researcher"]
    owner, chain = members["hospital-2"], researcher.ledger.web3.manager
    fork, spent = chain.request_blocking("evm_snapshot", []), budget.spent(owner._node)
    owner.datasets.add(folders[1], "later")
    study = researcher.studies.propose(["hospital-2/later"], features="pixels", epsilon=1)
    owner.studies.approve(study)
    model = researcher.studies.result(study)
    owner.studies.refuse(
        refused := researcher.studies.propose(["hospital-2/later"], features="pixels")
    )
    replies = dict(owner._node.sync().study(bytes.fromhex(study.id)).replies)

    assert chain.request_blocking("evm_revert", [fork])
    outcomes = {study.id: "completed", refused.id: "refused"}
    eventually(
        lambda: outcomes.items() <= {s.id: s.status for s in researcher.studies.list()}.items()
    )
    assert researcher.studies.result(study).statistics == model.statistics
    assert owner._node.sync().study(bytes.fromhex(study.id)).replies == replies
    charged = {rho - spent.get(patient, 0) for patient, rho in budget.spent(owner._node).items()}
    assert charged == {rho_of(1)}
    assert coprime.audit.verify(researcher.ledger, researcher.fingerprint).ok
    assert "reorganised" in (owner.home.parent / "logs" / "hospital-1.log").read_text()


def test_a_killed_daemon_comes_back_and_the_study_finishes(real):
    study = approved(real.members, epsilon=1)
    os.kill(process(real, f"run {real.homes['hospital-3']}"), signal.SIGKILL)
    assert real.members["researcher"].studies.wait(study).status == "completed"


def test_files_come_back_through_the_swarm_without_the_owners_share(real, folders, tmp_path):
    owner = real.members["hospital-1"]
    eventually(lambda: owner.status().ok)
    for share in (shares := list(owner.datasets.shares("heads"))):
        owner._node.store.remove(hashlib.sha256(share).digest())
    cli("dataset", "get", "heads", tmp_path / "out", "--home", owner.home)
    for share in shares:
        owner._node.store.put(share)
    restored = sorted(path.read_bytes() for path in (tmp_path / "out").glob("*/*.dcm"))
    assert restored == sorted(file.data for file in owner.datasets.preview(folders[0]))


def test_logs_are_json_and_neither_they_nor_kubo_hold_anything_about_a_patient(real):
    folder, owner = real.homes["researcher"].parent, real.members["hospital-2"]
    for name in real.homes:
        entries = list(map(json.loads, (folder / "logs" / f"{name}.log").read_text().splitlines()))
        assert all(
            {"time", "level", "message"} <= entry.keys() and "error" not in entry
            for entry in entries
        )
    files = [*folder.glob("**/logs/*"), *folder.glob("*/ipfs/blocks/*/*.data")]
    everything = b"".join(path.read_bytes() for path in files)
    secrets = [
        "CANARY",
        "PHANTOM",
        "lesion",
        *(file.patient for file in owner.datasets.files("heads")),
    ]
    assert len(files) > 50
    assert [secret for secret in secrets if secret.encode() in everything] == []
    assert not any(
        b"PRIVATE KEY" in path.read_bytes() for path in folder.rglob("*") if path.is_file()
    )


def test_repair_a_grant_an_erasure_and_an_audit_work_through_kubo(real, tmp_path):
    owner, holder, reader = (
        real.members[name] for name in ("hospital-1", "hospital-3", "researcher")
    )
    coprime.write_phantoms(folder := tmp_path / "scans", 3, seed=9)
    added = owner.datasets.add(folder, "shared")

    def copies(block):
        stored = (
            file for home in real.homes.values() for file in home.glob("ipfs/blocks/*/*.data")
        )
        return [
            file
            for file in stored
            if file.stat().st_size == len(block) and file.read_bytes() == block
        ]

    (share,) = holder.datasets.shares("hospital-1/shared")
    (file,) = eventually(lambda: len(found := copies(share)) == 1 and found)
    file.write_bytes(share[::-1])
    owner._node.store.fetch_seconds = 1
    assert owner.datasets.repair("shared").healthy
    assert copies(share) == [file]

    owner.access.grant(request := reader.access.request("hospital-1/shared", purpose="research"))
    assert reader.access.fetch(request, tmp_path / "fetched") == added.images
    old = {
        share
        for name in HOSPITALS
        for share in real.members[name].datasets.shares("hospital-1/shared")
    }
    assert owner.patients.erase("PHANTOM-900001").complete
    new = {
        share
        for name in HOSPITALS
        for share in real.members[name].datasets.shares("hospital-1/shared")
    }
    # A share that had none of the patient's bytes can stay the same.
    assert len(old - new) >= 2
    assert not any(map(copies, old - new))

    rpc = "--rpc", owner._node.home.consortium.rpc
    assert cli("audit", "export", tmp_path / "trail.json", *rpc, "--json")["unsigned"] == 0
    assert cli(
        "audit", "verify", tmp_path / "trail.json", "--fingerprint", owner.fingerprint, "--json"
    )["ok"]
    assert "acknowledged erasure" in cli("audit", "log", *rpc, "--member", "researcher", "--csv")


def test_a_hospital_gets_everything_back_after_losing_its_disk(real, tmp_path):
    members, home = real.members, real.homes["hospital-2"]
    keys = tmp_path / "backup", "--recovery-key", tmp_path / "recovery.json"
    cli("node", "backup", *keys, "--home", home)

    def kept(member):
        files = [file.data for file in member.datasets.files("heads")]
        shares = list(member.datasets.shares("hospital-1/heads"))
        return files, shares, budget.spent(member._node)

    before, key_file = kept(lost := members["hospital-2"]), lost._node.home.key_file
    with frozen(real.pid):
        os.kill(process(real, f"run {home}"), signal.SIGTERM)
        eventually(lambda: not (home / RUNNING).exists())
        lost.close()
        shutil.rmtree(home)
        key_file.unlink()
        cli("node", "restore", *keys, "--home", home)
    members["hospital-2"] = restored = coprime.Member.open(home, timeout=200)
    assert eventually(lambda: restored.datasets.check("hospital-1/heads").healthy)
    assert eventually(lambda: kept(restored)) == before
    study = approved(members, privacy="exact")
    assert members["researcher"].studies.result(study).statistics == plaintext(members)
