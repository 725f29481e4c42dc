"""De-identifying DICOM files from folder to folder, beside dicom-anonymizer, each on one core."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom

from benchmarks.harness import compare, peer_programs, real_data

FILES = 1000


def run():
    peer = peer_programs("dicom-anonymizer", "dicom-anonymizer==2.1.*") / "dicom-anonymizer"
    samples = {
        "ct": real_data("dicom") / "693_UNCR.dcm",
        "mr": real_data("dicom") / "MR-SIEMENS-DICOM-WithOverlays.dcm",
        "small": Path(pydicom.__file__).parent / "data" / "test_files" / "CT_small.dcm",
    }
    with TemporaryDirectory() as name:
        scratch = Path(name)

        def ours(source, cores=1):
            key = "--key-file", scratch / "key"
            return timed([sys.executable, "-m", "coprime", "deid", *key, source], cores)

        def race(source):
            return compare(lambda: ours(source)[0], lambda: timed([peer, source], 1)[0])

        folders = {kind: copies(path, scratch / kind, FILES) for kind, path in samples.items()}
        results = {kind: race(folder) for kind, folder in folders.items()}
        many = copies(samples["small"], scratch / "many", 10 * FILES)
        (one, _), (every, large) = ours(many), ours(many, os.cpu_count())
        return {
            "ratio": min(result["ratio"] for result in results.values()),
            **results,
            "files_per_second": {
                "one_core": round(10 * FILES / one),
                "all": round(10 * FILES / every),
            },
            "peak_megabytes": {FILES: ours(folders["small"], os.cpu_count())[1], 10 * FILES: large},
        }


def copies(sample, folder, count):
    """The sample as a series of each of many patients."""
    dataset = pydicom.dcmread(sample)
    folder.mkdir()
    for number in range(count):
        dataset.PatientID, dataset.SOPInstanceUID = f"P{number // 50}", pydicom.uid.generate_uid()
        dataset.save_as(folder / f"{number}.dcm")
    return folder


def timed(command, cores):
    """Seconds from start to exit, and the largest process's peak memory in megabytes."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with TemporaryDirectory() as target:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, target],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        written = sum(len(names) for _, _, names in os.walk(target))
    assert (process.returncode, written) == (0, len(list(command[-1].iterdir())))
    return seconds, usage.ru_maxrss >> 10
