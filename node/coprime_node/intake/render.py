"""The picture that a viewer would show, as 8-bit grey or RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

from coprime_ledger.errors import BadInput

MAX_PIXELS = 80_000_000
TWELVE_BITS, SIXTEEN_BITS = (1 << 12) - 1, (1 << 16) - 1
PIXEL_DATA = "PixelData", "FloatPixelData", "DoubleFloatPixelData"


def render_picture(picture: Image.Image) -> Image.Image:
    _require_size(*picture.size)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):
        # Scanners' 12 bits are often saved in 16. On the full scale they would be almost black.
        values = np.asarray(picture)
        return _eight_bits(values, 0, TWELVE_BITS if values.max() <= TWELVE_BITS else SIXTEEN_BITS)
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def render_dicom(dataset: Dataset, step: int = 1) -> Image.Image:
    """Of several frames, the middle one. A `step` skips pixels, for a quick trial."""
    if not any(keyword in dataset for keyword in PIXEL_DATA):
        raise BadInput("It is a DICOM file with no image in it.")
    _require_size(dataset.Columns, dataset.Rows)
    values = pixel_array(dataset, index=int(dataset.get("NumberOfFrames") or 1) // 2)[
        ::step, ::step
    ]
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)[..., :3]
        return _eight_bits(values, 0, 255 if values.max() <= 255 else SIXTEEN_BITS)
    if values.ndim == 3:
        return _eight_bits(values, 0, (1 << dataset.BitsStored) - 1)

    values = apply_modality_lut(values, dataset)
    if dataset.get("VOILUTSequence"):
        low, high = 0, (1 << dataset.VOILUTSequence[0].LUTDescriptor[2]) - 1
        values = apply_voi_lut(values.astype(np.int64), dataset)
    elif (
        dataset.get("WindowCenter") is not None
        and dataset.get("WindowWidth")
        and "PixelData" in dataset
    ):
        # The window's output range is whatever it makes of values far beyond either end.
        with np.errstate(over="ignore"):
            low, high = apply_voi_lut(np.array([-1e12, 1e12]), dataset)
            values = apply_voi_lut(values, dataset)
    else:
        low, high = np.nanmin(values), np.nanmax(values)
    image = _eight_bits(values, low, high)
    return ImageOps.invert(image) if dataset.PhotometricInterpretation == "MONOCHROME1" else image


def _eight_bits(values: NDArray[Any], low: float, high: float) -> Image.Image:
    scaled = (values.astype(np.float32) - float(low)) * (255 / (float(high) - float(low) or 1))
    return Image.fromarray(np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8))


def _require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"It has {width} × {height} pixels, and the limit is {MAX_PIXELS:,}.")
