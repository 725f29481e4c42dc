"""Cleaning one DICOM file, within the limits."""

import hashlib
import re

from coprime_ledger.errors import BadInput
from coprime_node.intake import elements
from coprime_node.intake.cleaned import MODALITY, Cleaned, Key, require_size
from coprime_node.intake.dicom_profile import apply_profile
from coprime_node.intake.elements import Elements
from coprime_node.intake.holds import hold_for
from coprime_node.intake.pseudonyms import Pseudonyms

PIXEL_DATA = "PixelData", "FloatPixelData", "DoubleFloatPixelData"
SOP_INSTANCE_UID = 0x00080018
LABEL_KEYS = {
    "series": "SeriesInstanceUID",
    "study": "StudyInstanceUID",
    "accession": "AccessionNumber",
    "patient": "PatientID",
}


def label_keys(dataset: Elements) -> list[Key]:
    return [(kind, text) for kind, name in LABEL_KEYS.items() if (text := dataset.text(name))]


def clean(data: bytes, patient: str | None, pseudonyms: Pseudonyms) -> Cleaned:
    """With no `patient`, the file says whose it is."""
    file = elements.File.read(memoryview(data))
    dataset = file.body
    size, frames = (dataset.number("Columns"), dataset.number("Rows")), 0
    if has_pixels := any(keyword in dataset for keyword in PIXEL_DATA):
        frames = max(int(dataset.text("NumberOfFrames") or 1), 1)
        _require_pixels(dataset, *size, frames)
    elif all(size) and "SpectroscopyData" not in dataset:
        raise BadInput("It is cut short: its pixels are missing.", hint="Export it again.")
    hold = hold_for(dataset, frames)
    maker = map(dataset.text, ("Manufacturer", "ManufacturerModelName", "Modality"))
    device = " ".join(filter(None, [*maker, "{}×{}".format(*size) * has_pixels]))[:200]

    if not dataset.text(SOP_INSTANCE_UID):
        dataset.set(SOP_INSTANCE_UID, b"UI", hashlib.sha256(data).hexdigest().encode())
    whose = map(dataset.text, ("PatientID", "StudyInstanceUID", "SOPInstanceUID"))
    pseudonym = apply_profile(dataset, patient or next(filter(None, whose)), pseudonyms)
    # Every member sees it, so it is read once the patient's name has been taken out of all text.
    code = re.fullmatch(MODALITY, dataset.text("Modality").upper())
    return Cleaned(file.to_bytes(), hold, device, pseudonym, True, frames, code[0] if code else "")


def essence(data: bytes) -> list[bytes]:
    """What makes two exports the same image, although a PACS has rewritten their headers."""
    dataset = elements.File.read(memoryview(data)).body
    if (uid := dataset.text(SOP_INSTANCE_UID)) and elements.PIXEL_DATA in dataset.values:
        return [uid.encode(), dataset.values[elements.PIXEL_DATA][1]]
    return [data]


def _require_pixels(dataset: Elements, width: int, height: int, frames: int) -> None:
    subsampled = dataset.text("PhotometricInterpretation") == "YBR_FULL_422"
    samples = 2 if subsampled else dataset.number("SamplesPerPixel", 1)
    depth = samples * dataset.number("BitsAllocated") / 8
    require_size(width, height, frames, depth)
    vr, stored = dataset.values.get(elements.PIXEL_DATA, (elements.ENCAPSULATED, b""))
    if vr != elements.ENCAPSULATED and len(stored) < width * height * frames * depth:
        raise BadInput("It is cut short: some of its pixels are missing.", hint="Export it again.")
