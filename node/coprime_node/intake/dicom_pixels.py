"""A cleaned DICOM file's pixels, through pydicom: showing them and masking them."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from coprime_ledger.errors import BadInput
from coprime_node.intake import jpeg_plugin
from coprime_node.intake.cleaned import Box, spaced
from coprime_node.intake.dicom import PIXEL_DATA
from coprime_node.intake.render import render_dicom

jpeg_plugin.register()


def frames(data: bytes, wanted: int, step: int = 1) -> list[Image.Image]:
    """A `step` skips pixels, for a quick trial."""
    dataset, _ = _read(data, "It has no image in it.")
    count = max(int(dataset.get("NumberOfFrames") or 1), 1)
    return [render_dicom(dataset, index, step) for index in spaced(count, wanted)]


def mask(data: bytes, boxes: Sequence[Box]) -> bytes:
    """Blank the boxes in every frame. The pixels are then stored uncompressed."""
    dataset, keyword = _read(data, "It has no image to mask. Release it or drop it.")
    shape = -1, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    values = np.array(pixel_array(dataset)).reshape(shape)
    darkest = values.max() if dataset.PhotometricInterpretation == "MONOCHROME1" else values.min()
    for box in boxes:
        values[:, *box.within(dataset.Columns, dataset.Rows)] = darkest

    meta = dataset.file_meta
    if meta.TransferSyntaxUID.is_compressed:
        meta.TransferSyntaxUID = ExplicitVRLittleEndian
    if dataset.SamplesPerPixel > 1:
        dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
    order = "<" if meta.TransferSyntaxUID.is_little_endian else ">"
    if dataset.BitsAllocated == 1:
        raw = np.packbits(values, bitorder="little").tobytes()
    else:
        raw = values.astype(f"{order}{values.dtype.kind}{dataset.BitsAllocated // 8}").tobytes()
    vr = (
        dataset[keyword].VR
        if keyword != "PixelData"
        else "OW"
        if dataset.BitsAllocated > 8
        else "OB"
    )
    for stale in keyword, "ExtendedOffsetTable", "ExtendedOffsetTableLengths":
        dataset.pop(stale, None)
    dataset.add_new(keyword, vr, raw + bytes(len(raw) % 2))
    dataset.BurnedInAnnotation = "NO"
    dataset.SOPInstanceUID = generate_uid(None, [dataset.SOPInstanceUID, str(boxes)])
    meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.save_as(output := io.BytesIO(), enforce_file_format=True)
    return output.getvalue()


def _read(data: bytes, without_pixels: str) -> tuple[Dataset, str]:
    dataset = dcmread(io.BytesIO(data))
    for keyword in PIXEL_DATA:
        if keyword in dataset:
            return dataset, keyword
    raise BadInput(without_pixels)
