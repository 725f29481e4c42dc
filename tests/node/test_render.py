import io

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import CTImageStorage

from coprime_node.intake.images import render

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
COLOURS = np.dstack([RAMP, RAMP.T, 255 - RAMP])


def shown(pixels, photometric="MONOCHROME2", **attributes):
    dataset = Dataset()
    dataset.SOPClassUID = CTImageStorage
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update(attributes)
    dataset.save_as(output := io.BytesIO(), enforce_file_format=True)
    return np.asarray(render(output.getvalue()))


def test_monochrome1_is_inverted():
    assert np.array_equal(shown(RAMP, "MONOCHROME1"), 255 - RAMP)


def test_the_rescale_comes_before_the_window():
    stored = (1000 - RAMP.astype(np.int16)) * 2
    window = {"WindowCenter": [128, 40], "WindowWidth": [256, 10]}
    assert np.array_equal(shown(stored, RescaleSlope=-0.5, RescaleIntercept=1000, **window), RAMP)


def test_a_wide_window_is_not_stretched():
    assert shown(RAMP.astype(np.uint16), WindowCenter=512, WindowWidth=1024).max() == 64


def test_planar_colour_shows_as_interleaved_does():
    planes = COLOURS.transpose(2, 0, 1).tobytes()
    assert np.array_equal(shown(COLOURS, "RGB", PlanarConfiguration=1, PixelData=planes), COLOURS)


def test_ybr_shows_as_rgb():
    ybr = np.asarray(Image.fromarray(COLOURS).convert("YCbCr"))
    assert np.abs(shown(ybr, "YBR_FULL").astype(int) - COLOURS).max() <= 3


def test_a_palette_is_looked_up():
    palette = {}
    for channel, colour in enumerate(["Red", "Green", "Blue"]):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        table = COLOURS[..., channel].astype("<u2") * 257
        palette[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    assert np.array_equal(shown(RAMP, "PALETTE COLOR", **palette), COLOURS)


def test_of_several_frames_the_middle_one_shows():
    assert np.array_equal(shown(np.stack([RAMP.T, RAMP, RAMP.T])), RAMP)


@pytest.mark.parametrize("white", [4095, 65535])
def test_a_16_bit_png_is_scaled_and_not_clipped(white):
    Image.fromarray((RAMP / 255 * white).round().astype(np.uint16)).save(png := io.BytesIO(), "PNG")
    assert np.array_equal(render(png.getvalue()), RAMP)
