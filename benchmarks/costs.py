"""What one image, and one large study, cost. docs/performance.md calculates from these."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom

import coprime
from coprime_ledger.terms import Terms, Version, owned_id, study_id

IMAGES, SIDE, DATASETS = 1000, 512, 100


def run():
    with TemporaryDirectory() as scratch:
        images = write_slices(Path(scratch) / "images")
        return {
            "embedded": through_the_command_line(Path(scratch) / "embedded", images),
            "real": through_the_command_line(Path(scratch) / "real", images, "--real"),
            "gas": gas(Path(scratch) / "gas"),
        }


def write_slices(folder):
    """Uncompressed 16-bit slices, the size of a CT's."""
    coprime.write_phantoms(folder.with_name("one"), patients=1)
    dataset = pydicom.dcmread(next(folder.parent.glob("one/*.dcm")))
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(IMAGES):
        dataset.PatientID = str(number // 5)
        dataset.set_pixel_data(random.integers(0, 900, (SIDE, SIDE), np.uint16), "MONOCHROME2", 12)
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    with (folder / "labels.csv").open("w", newline="") as labels:
        rows = [(f"{number}.dcm", "ab"[number // 5 % 2]) for number in range(IMAGES)]
        csv.writer(labels).writerows([("file", "label"), *rows])
    return folder


def through_the_command_line(folder, images, *options):
    """Seconds for each command, with every member's processes on this one machine."""
    program, seconds = [sys.executable, "-m", "coprime"], {}

    def timed(name, member, *arguments):
        start = time.perf_counter()
        printed = subprocess.check_output(
            [*program, *arguments, "--home", folder / member, "--json"]
        )
        seconds[name] = round(time.perf_counter() - start, 1)
        return json.loads(printed)

    up = [*program, "testnet", "up", folder, "--json", *options]
    with subprocess.Popen(up, stdout=subprocess.PIPE) as testnet:
        try:
            testnet.stdout.readline()
            dataset = timed("dataset add", "hospital-1", "dataset", "add", images)["dataset"]
            timed("dataset get", "hospital-1", "dataset", "get", dataset, folder / "out")
            timed("dataset seal", "hospital-1", "dataset", "seal", dataset)
            study = timed("study propose", "researcher", "study", "propose", dataset)["study"]
            timed("study approve", "hospital-1", "study", "approve", study)
            timed("study result", "researcher", "study", "result", study)
        finally:
            testnet.terminate()
    return seconds


def gas(folder):
    """The dearest transactions: a study of many datasets."""
    with coprime.Testnet.create(folder) as testnet:
        node, used = testnet.hospitals[0]._node, {}
        voters, word = tuple(node.sync().voters), bytes(32)

        def measure(name, send, *arguments):
            node.ledger.sender.on_sent = lambda *sent: used.update({name: sent[-1]["gasUsed"]})
            send(*arguments)

        handles, datasets = [os.urandom(32) for _ in range(DATASETS)], node.ledger.datasets
        ids = tuple(owned_id(node.me, handle) for handle in handles)
        for handle in handles:
            version = Version(handle, handle, 2, voters, (handle,) * 3)
            measure("register a version", datasets.register, handle, 1, version)
        measure("register a seal", datasets.register_seal, handles[0], ids[0], 1, word, voters)
        terms = Terms(word, True, 0, 0, False, voters, ids, (1,) * DATASETS)
        studies = node.ledger.studies
        measure(f"propose a study of {DATASETS} datasets", studies.propose, terms)
        study = study_id(node.ledger.consortium.chain_id, studies.address, node.me, terms)
        measure("approve", studies.approve, study, 0, ids[0], word)
        return used
