import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import coprime
from coprime.cli.app import app


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rns(*arguments, status=0):
    done = CliRunner().invoke(app, ["rns", *arguments], catch_exceptions=False)
    assert done.exit_code == status
    return done.output


def noise(dtype, *channels):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, (40, 50, *channels), dtype)


def test_an_8_bit_image_becomes_its_residues_high_bits_first():
    pixels = np.arange(256).reshape(16, 16)
    Image.fromarray(pixels.astype(np.uint8)).save("in.png")
    assert "hides nothing" in rns("encode", "in.png", "rns.png")
    words = np.asarray(Image.open("rns.png"))
    assert words.dtype == np.uint16
    assert np.array_equal(words, pixels % 7 << 7 | pixels % 8 << 4 | pixels % 15)

    # As hardware would deliver it, with no note.
    Image.fromarray(words).save("bare.png")
    assert "hides nothing" in json.loads(rns("decode", "bare.png", "out.png", "--json"))["notice"]
    assert np.array_equal(Image.open("out.png"), pixels)


def test_a_16_bit_image_becomes_three_planes_of_residues():
    pixels = np.arange(65536).reshape(256, 256)
    Image.fromarray(pixels.astype(">u2")).save("in.tif")
    assert coprime.rns.encode("in.tif", "rns.png").moduli == (63, 64, 127)
    assert np.array_equal(Image.open("rns.png"), pixels[..., None] % [63, 64, 127])
    coprime.rns.decode("rns.png", "out.png")
    assert np.array_equal(Image.open("out.png"), pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_colour_and_transparency_come_back(dtype, channels):
    imagecodecs.imwrite("in.png", pixels := noise(dtype, channels))
    coprime.rns.encode("in.png", "rns.png")
    coprime.rns.decode("rns.png", "out.png")
    assert np.array_equal(imagecodecs.imread("out.png"), pixels)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("encode missing.png out.png", "not a file"),
        ("encode text.png out.png", "not a PNG, JPEG or TIFF"),
        ("encode cut.png out.png", "cannot be read"),
        ("encode colour.tif out.png", "16-bit colour"),
        ("encode signed.tif out.png", "unsigned"),
        ("encode signed-8.tif out.png", "unsigned"),
        ("encode pages.tif out.png", "several frames"),
        ("encode grey.png out.jpg", "must end in .png"),
        ("encode grey.png deep.png", "exists already"),
        ("analyse grey.png grey.png", "exists already"),
        ("decode grey.png out.png", "not an RNS image"),
        ("decode deep.png out.png", "not an RNS image"),
        ("decode colour.png out.png", "not an RNS image"),
        ("decode newer.png out.png", "newer Coprime"),
    ],
)
def test_what_cannot_be_done_without_loss_is_refused(command, cause):
    for name, pixels in {
        "grey.png": noise(np.uint8),
        "deep.png": noise(np.uint16),
        "colour.png": noise(np.uint8, 3),
        "signed.tif": noise(np.int16),
        "signed-8.tif": noise(np.int8),
    }.items():
        imagecodecs.imwrite(name, pixels)
    imagecodecs.imwrite("colour.tif", noise(np.uint16, 3), photometric="rgb")
    Path("text.png").write_text("text")
    Path("cut.png").write_bytes(Path("grey.png").read_bytes()[:500])
    Image.open("grey.png").save("pages.tif", append_images=[Image.open("grey.png")])
    coprime.rns.files.write(Path("newer.png"), np.zeros((2, 2), np.uint16), b'{"format": 2}')

    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in rns(*command.split(), status=1)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_too_large_an_image_is_refused_from_its_header():
    Image.new("1", (6000, 6000)).save("large.png")
    assert "limit of 33,554,432" in rns("analyse", "large.png", status=1)


def test_the_rns_image_keeps_all_the_information_and_a_share_shows_none():
    # Four flat bands: two bits of entropy, and rows in which no neighbours differ.
    bands = np.repeat(np.uint8([0, 60, 123, 255]), 64 * 256).reshape(256, 256)
    Image.fromarray(bands).save("in.png")
    found = json.loads(rns("analyse", "in.png", "plot.png", "--json"))
    for bare in found["image"], found["rns"]:
        assert (bare["entropy"], bare["horizontal"]) == pytest.approx((2, 1))
    words = 0, 0b100_100_0000, 0b100_011_0011, 0b011_111_0000
    assert found["rns"]["with_image"] == pytest.approx(np.corrcoef([0, 60, 123, 255], words)[0, 1])
    # Chance gives these a deviation of 1/256.
    correlations = "with_image", "horizontal", "vertical", "diagonal"
    assert max(abs(found["sealed"][name]) for name in correlations) < 0.03
    assert found["sealed"]["entropy"] > 7.99
    assert Image.open("plot.png").format == "PNG"


def test_a_blank_image_has_no_correlation():
    Image.new("L", (1, 5)).save("in.png")
    assert coprime.rns.analyse("in.png").image == coprime.rns.Figures(8, 0, *[None] * 4)
    assert "hides nothing" in rns("analyse", "in.png")
