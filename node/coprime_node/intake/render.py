"""The picture that a viewer would show, as 8-bit grey or RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

TWELVE_BITS, SIXTEEN_BITS = (1 << 12) - 1, (1 << 16) - 1
DISPLAY_MACROS = "PixelValueTransformationSequence", "FrameVOILUTSequence"


def render_picture(picture: Image.Image) -> Image.Image:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "F" or picture.mode.startswith("I"):
        values = np.asarray(picture)
        if picture.mode == "F" or values.min() < 0 or values.max() > SIXTEEN_BITS:
            return stretched(values)
        # Scanners' 12 bits are often saved in 16. On the full scale they would be almost black.
        return eight_bits(values, 0, TWELVE_BITS if values.max() <= TWELVE_BITS else SIXTEEN_BITS)
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def render_dicom(dataset: Dataset, frame: int, step: int = 1) -> Image.Image:
    """A `step` skips pixels, for a quick trial."""
    values = pixel_array(dataset, index=frame)[::step, ::step]
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)[..., :3]
        return eight_bits(values, 0, 255 if values.max() <= 255 else SIXTEEN_BITS)
    if values.ndim == 3:
        return eight_bits(values, 0, (1 << dataset.BitsStored) - 1)

    display = _display(dataset, frame)
    values = apply_modality_lut(values, display)
    if display.get("VOILUTSequence"):
        white = (1 << display.VOILUTSequence[0].LUTDescriptor[2]) - 1
        image = eight_bits(apply_voi_lut(values.astype(np.int64), display), 0, white)
    elif display.get("WindowCenter") is not None and display.get("WindowWidth"):
        # The window's output range is whatever it makes of values far beyond either end.
        with np.errstate(over="ignore"):
            black, white = apply_voi_lut(np.array([-1e12, 1e12]), display)
            image = eight_bits(apply_voi_lut(values, display), black, white)
    else:
        image = stretched(values)
    return ImageOps.invert(image) if dataset.PhotometricInterpretation == "MONOCHROME1" else image


def stretched(values: NDArray[Any]) -> Image.Image:
    finite = values[np.isfinite(values)]
    return eight_bits(values, *((finite.min(), finite.max()) if finite.size else (0, 1)))


def eight_bits(values: NDArray[Any], black: float, white: float) -> Image.Image:
    scaled = (values.astype(np.float32) - float(black)) * (255 / (float(white) - float(black) or 1))
    return Image.fromarray(np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8))


def _display(dataset: Dataset, frame: int) -> Dataset:
    """The rescale and window of one frame. Enhanced objects keep them in functional groups."""
    display = dataset.group_dataset(0x0028)
    display.file_meta = dataset.file_meta
    # Float pixels have neither, and pydicom's window asks for both.
    display.setdefault("BitsStored", 16)
    display.setdefault("PixelRepresentation", 0)
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in *(dataset.get("SharedFunctionalGroupsSequence") or []), *own:
        for macro in DISPLAY_MACROS:
            for item in (group.get(macro) or [])[:1]:
                display.update(item)
    return display
