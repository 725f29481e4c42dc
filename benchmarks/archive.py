"""Encrypting, coding 3-of-5, hashing and storing files, and getting them back, beside Tahoe-LAFS.

Ours ends when all five holders have their shares on disk and their receipts on the ledger.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import coprime
from benchmarks.harness import compare, peer_programs
from coprime_node.archive.adding import Added
from coprime_node.archive.draft import drafting
from coprime_node.archive.patients import enrol
from coprime_node.intake.cleaned import Cleaned
from coprime_node.service.processes import Supervisor
from coprime_node.service.servers import free_port

HOLDERS, IN_FLIGHT = 5, 4
LARGE, SMALL = (16, 16 << 20), (10_000, 100_000)


def run():
    return side_by_side(embedded, *LARGE)


def side_by_side(testnet, count, size, runs=3):
    with (
        TemporaryDirectory() as name,
        testnet(Path(name, "net")) as owner,
        tahoe(Path(name, "grid")) as peer,
    ):
        halves = {"ours": [], "peer": []}

        def timed(who, store_and_fetch):
            # Tahoe would store the same bytes only once.
            halves[who].append(store_and_fetch([os.urandom(size) for _ in range(count)]))
            return sum(halves[who][-1])

        ours = partial(timed, "ours", partial(through_coprime, owner))
        result = compare(ours, partial(timed, "peer", partial(through_tahoe, peer)), runs)
    megabytes = count * size / 1e6
    return result | {
        f"{who}_{way}_MB/s": round(megabytes / min(half[at] for half in halves[who]), 1)
        for who in halves
        for at, way in enumerate(["up", "down"])
    }


def through_coprime(owner, files):
    start, name = time.perf_counter(), os.urandom(8).hex()
    with drafting(owner._node, name) as draft:
        (patient,) = enrol(owner._node, {"P": None}, {}).values()
        for number, data in enumerate(files):
            draft.put(patient, Cleaned(data, "", "", identity=number.to_bytes(4)), "", ())
        added = Added(draft.dataset, draft.commit(), len(files), ())
    dataset, stored = owner.datasets._stored(added).dataset, time.perf_counter()
    assert all(
        file.data == data for file, data in zip(owner.datasets.files(dataset), files, strict=True)
    )
    return stored - start, time.perf_counter() - stored


def through_tahoe(client, files):
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        start = time.perf_counter()
        caps = list(
            pool.map(lambda data: client.put("/uri", content=data).raise_for_status().text, files)
        )
        stored = time.perf_counter()
        assert all(
            pool.map(lambda cap, data: client.get(f"/uri/{cap}").content == data, caps, files)
        )
    return stored - start, time.perf_counter() - stored


@contextmanager
def embedded(folder):
    with coprime.Testnet.create(folder, HOLDERS) as testnet:
        yield testnet.hospitals[0]


@contextmanager
def real(folder):
    up = [
        sys.executable,
        "-m",
        "coprime",
        "testnet",
        "up",
        folder,
        "--real",
        f"--hospitals={HOLDERS}",
    ]
    with subprocess.Popen(up, stdout=subprocess.PIPE) as testnet, ExitStack() as stack:
        stack.callback(testnet.terminate)
        testnet.stdout.readline()
        yield stack.enter_context(coprime.Member.open(folder / "hospital-1"))


@contextmanager
def tahoe(folder):
    """An introducer, five storage servers and a client, all on loopback."""
    program, web = peer_programs("tahoe", "tahoe-lafs==1.20.*") / "tahoe", free_port()
    folder.mkdir()

    def start(kind, name, *options, listens=True):
        port = free_port()
        place = [
            f"--port=tcp:{port}:interface=127.0.0.1",
            f"--location=tcp:127.0.0.1:{port}",
        ] * listens
        subprocess.run(
            [program, f"create-{kind}", *place, *options, folder / name],
            check=True,
            capture_output=True,
        )
        programs.start(name, program, "run", "--allow-stdin-close", folder / name)

    def once(attempt):
        for _ in range(600):
            try:
                return attempt()
            except (OSError, httpx.HTTPError):
                time.sleep(0.2)
        return attempt()

    with (
        Supervisor(folder / "logs") as programs,
        httpx.Client(base_url=f"http://127.0.0.1:{web}", timeout=None, trust_env=False) as client,
    ):
        start("introducer", "introducer")
        furl = once((folder / "introducer" / "private" / "introducer.furl").read_text)
        introducer = f"--introducer={furl.strip()}"
        for number in range(HOLDERS):
            start("node", f"server-{number}", introducer, "--webport=none")
        shares = "--shares-needed=3", "--shares-happy=5", "--shares-total=5"
        start(
            "client",
            "client",
            introducer,
            *shares,
            f"--webport=tcp:{web}:interface=127.0.0.1",
            listens=False,
        )
        once(lambda: client.put("/uri", content=os.urandom(1000)).raise_for_status())
        yield client
