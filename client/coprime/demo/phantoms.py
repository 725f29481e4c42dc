"""Synthetic DICOM head slices, so that the demo needs no data and no download."""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import MRImageStorage, generate_uid

from coprime_node.disk import Location, require_unused

SIDE = 96
CLASSES = "clear", "lesion"
NOISE = 45


def write_phantoms(folder: Location, patients: int = 900, seed: int = 0) -> None:
    """Write one to three slices for each patient, and their `labels.csv`."""
    random = np.random.default_rng(seed)
    require_unused(folder := Path(folder))
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("file", "label")]
    for number in range(patients):
        patient, label = f"PHANTOM-{seed * 100_000 + number:05}", CLASSES[number % len(CLASSES)]
        head = _head(random, lesion=label == "lesion")
        for instance in range(1, random.integers(2, 5)):
            pixels = (head + random.normal(0, NOISE, head.shape)).clip(0, 4095).astype(np.uint16)
            rows.append((f"{patient}-{instance}.dcm", label))
            _slice(patient, instance, pixels).save_as(
                folder / rows[-1][0], enforce_file_format=True
            )
    with (folder / "labels.csv").open("w", newline="") as labels:
        csv.writer(labels).writerows(rows)


def _head(random: np.random.Generator, lesion: bool) -> NDArray[np.float64]:
    """A skull, a brain and two ventricles. A lesion is a faint patch in either hemisphere."""
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j] + random.normal(0, 0.01, (2, 1, 1))
    size = random.uniform(0.97, 1.03)

    def ellipse(cx: float, cy: float, rx: float, ry: float) -> NDArray[np.float64]:
        distance = np.hypot((x / size - cx) / rx, (y / size - cy) / ry)
        return np.asarray(np.clip((1 - distance) * 12 + 0.5, 0, 1))

    head = 800 * ellipse(0, 0, 0.74, 0.9) - random.uniform(330, 400) * ellipse(0, 0, 0.66, 0.82)
    for side in -1, 1:
        head -= 260 * ellipse(0.13 * side, -0.05, random.uniform(0.05, 0.09), 0.26)
    if lesion:
        centre = random.choice([-0.36, 0.36]) + random.normal(0, 0.05), random.normal(0.15, 0.12)
        radius = random.uniform(0.09, 0.24)
        head += random.uniform(120, 420) * ellipse(*centre, radius, radius)
    return head


def _slice(patient: str, instance: int, pixels: NDArray[np.uint16]) -> Dataset:
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = MRImageStorage, "MR"
    dataset.PatientID, dataset.PatientName = patient, patient.replace("-", "^")
    dataset.StudyInstanceUID = generate_uid(entropy_srcs=[patient, "study"])
    dataset.SeriesInstanceUID = generate_uid(entropy_srcs=[patient, "series"])
    dataset.StudyDate, dataset.InstanceNumber = "20260101", instance
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    dataset.WindowCenter, dataset.WindowWidth = 450, 900
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    return dataset
