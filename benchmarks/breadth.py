"""Every main command on 10, 5,000 and 50,000 images, with its time and peak memory, and then a
study of 20 hospitals."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import coprime

SIZES, HOSPITALS = (10, 5_000, 50_000), 20
IMAGES_PER_PATIENT, PATIENT = 2, "PHANTOM-700001"
PROGRAM = sys.executable, "-m", "coprime"


def run(sizes=SIZES):
    return at_each_size(commands, sizes) | {f"study of {HOSPITALS} hospitals": many_hospitals()}


def at_each_size(measure, sizes):
    """`measure` gets a scratch folder, the phantoms in it, and their number."""
    results = {}
    for images in sizes:
        with TemporaryDirectory() as name:
            scans = Path(name, "scans")
            coprime.write_phantoms(scans, images // IMAGES_PER_PATIENT, seed=7)
            for command, measured in measure(Path(name), scans, images).items():
                results.setdefault(command, {})[images] = measured
    return results


def commands(root, scans, images):
    net, model, found = root / "net", root / "model.safetensors", {}

    def timed(member, *arguments, name=None):
        home = ["--home", net / member] if member else []
        start, command = time.perf_counter(), [*PROGRAM, *map(str, arguments), *home, "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        process.returncode = status
        assert not status, arguments
        words = [word for word in arguments[:2] if isinstance(word, str)]
        found[name or " ".join(words)] = (
            f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss >> 10} MB"
        )
        return json.loads(printed)

    owner, reader = "hospital-1", "researcher"
    timed(None, "check", scans)
    timed(None, "deid", scans, root / "deid", "--key-file", root / "key.json")
    with subprocess.Popen(
        [*PROGRAM, "testnet", "up", net, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as testnet:
        try:
            testnet.stdout.readline()
            timed(
                owner, "node", "backup", root / "backup", "--recovery-key", root / "recovery.json"
            )
            timed(owner, "dataset", "add", scans, "--name", "heads")
            timed(reader, "dataset", "list")
            timed(owner, "dataset", "get", "heads", root / "out")
            timed(reader, "dataset", "check", "heads")
            timed(owner, "dataset", "seal", "heads", "--features", "pixels")
            for method in "blind", "federated":
                study = timed(
                    reader, "study", "propose", "heads", "--features", "pixels", "--method", method
                )["id"]
                timed(owner, "study", "show", study)
                timed(owner, "study", "approve", study)
                timed(reader, "study", "result", study, model, name=f"study result, {method}")
            timed(None, "model", "predict", model, scans)
            if images > 100:
                timed(owner, "model", "evaluate", model, "heads")
            request = timed(reader, "access", "request", "heads", "--purpose", "research")["id"]
            timed(owner, "access", "grant", request)
            timed(reader, "access", "fetch", request, root / "fetched")
            timed(owner, "audit", "patient", PATIENT)
            timed(owner, "dataset", "erase", "--patient", PATIENT, "--yes")
            timed(reader, "audit", "verify")
            peak = next(
                line
                for line in Path(f"/proc/{testnet.pid}/status").read_text().splitlines()
                if "VmHWM" in line
            )
            found["all four daemons"] = f"{int(peak.split()[1]) >> 10} MB"
        finally:
            testnet.terminate()
    return found


def many_hospitals():
    with (
        TemporaryDirectory() as name,
        coprime.Testnet.create(Path(name, "net"), HOSPITALS) as testnet,
    ):
        datasets, seconds = [], {}
        for seed, hospital in enumerate(testnet.hospitals):
            coprime.write_phantoms(folder := Path(name, str(seed)), 30, seed)
            datasets.append(hospital.datasets.add(folder, "heads").dataset)
        for method in "blind", "federated":
            start = time.perf_counter()
            study = testnet.researcher.studies.propose(datasets, features="pixels", method=method)
            for hospital in testnet.hospitals:
                hospital.studies.approve(study)
            testnet.researcher.studies.result(study)
            seconds[method] = f"{time.perf_counter() - start:.1f} s"
    return seconds
