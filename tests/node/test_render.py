import io
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform
from PIL import Image
from pydicom import Dataset
from pydicom.uid import CTImageStorage

from coprime_node.intake.images import frames, render

FILES = Path(pydicom.__file__).parent / "data" / "test_files"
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


def test_a_volume_gives_the_middles_of_equal_parts():
    dataset = Dataset()
    dataset.SOPClassUID, dataset.WindowCenter, dataset.WindowWidth = CTImageStorage, 128, 256
    dataset.set_pixel_data(
        np.arange(100, dtype=np.uint8).repeat(4).reshape(100, 2, 2), "MONOCHROME2", 8
    )
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    assert [frame.getpixel((0, 0)) for frame in frames(file.getvalue(), 5)] == [10, 30, 50, 70, 90]


def test_an_enhanced_object_takes_its_rescale_and_window_from_its_functional_groups():
    def group(macro, **attributes):
        item, group = Dataset(), Dataset()
        item.update(attributes)
        setattr(group, macro, [item])
        return group

    shared = group("PixelValueTransformationSequence", RescaleSlope=1, RescaleIntercept=-1000)
    windows = [group("FrameVOILUTSequence", WindowCenter=c, WindowWidth=256) for c in (0, 128, 999)]
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": windows,
    }
    assert np.array_equal(shown(np.stack([RAMP.astype(np.uint16) + 1000] * 3), **groups), RAMP)


@pytest.mark.parametrize(
    "name", ["MR_small_bigendian.dcm", "MR_small_RLE.dcm", "MR_small_jpeg_ls_lossless.dcm"]
)
def test_the_transfer_syntax_changes_nothing(name):
    assert render((FILES / name).read_bytes()) == render((FILES / "MR_small.dcm").read_bytes())


def test_lossless_jpeg_shows_what_was_compressed():
    assert render((FILES / "SC_rgb_jpeg_gdcm.dcm").read_bytes()) == render(
        (FILES / "SC_rgb_rle.dcm").read_bytes()
    )


@pytest.mark.parametrize("axes", ["RAS", "LPS", "ASL", "IRP"])
def test_nifti_shows_axial_slices_as_radiologists_do_however_it_is_stored(axes):
    voxels = np.zeros((8, 6, 3), np.int16)
    voxels[-1, -1, 1] = 100  # The patient's right, at the front, in the middle slice.
    turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(axes))
    picture = np.asarray(
        render(nibabel.Nifti1Image(voxels, np.eye(4)).as_reoriented(turn).to_bytes())
    )
    assert (picture.shape, np.argwhere(picture).tolist()) == ((6, 8), [[0, 0]])
