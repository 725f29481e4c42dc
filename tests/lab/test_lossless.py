import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from coprime import lab


def picture(shape, dtype=np.uint8):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    Path("image.png").write_bytes(imagecodecs.png_encode(pixels))
    return pixels


@pytest.mark.parametrize("option", ["", "--divided"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 7), "u1"), ((9, 7, 3), "u2"), ((9, 7, 4), "u1"), ((9, 7), "u2")]
)
def test_four_shares_give_back_every_pixel(run, shape, dtype, option):
    pixels = picture(shape, dtype)
    run(f"lab shares split image.png shares {option}")
    run("lab shares join shares back.png")
    assert np.array_equal(imagecodecs.imread("back.png"), pixels)


def test_no_three_xor_shares_show_the_image(run):
    Image.new("L", (128, 128), 200).save("image.png")
    shares = [np.asarray(Image.open(file)) for file in lab.split_image("image.png", "shares")]
    for missing in range(4):
        assert len(np.unique(np.bitwise_xor.reduce(np.delete(shares, missing, 0)))) == 256


def test_shares_that_would_give_another_image_are_refused(run):
    picture((9, 7))
    ours, theirs = lab.split_image("image.png", "ours"), lab.split_image("image.png", "theirs")
    theirs[2].replace(ours[2])
    assert "not all from one split" in run("lab shares join ours back.png", status=1)
    assert "share-3.png" in run("lab shares join theirs back.png", status=1)


@pytest.mark.parametrize("data", [b"", bytes(61), b"\xff" * 62, bytes(range(256)) + b"\1\0"])
def test_elgamal_gives_back_every_byte_and_never_repeats_itself(run, data):
    Path("plain").write_bytes(data)
    run("lab elgamal keys secret public")
    for name in "one", "two":
        run(f"lab elgamal encrypt public plain {name}")
    run("lab elgamal decrypt secret one back")
    assert Path("back").read_bytes() == data
    body = b"".join(Path(name).read_bytes().partition(b"\n")[2] for name in ("one", "two"))
    assert len({body[at : at + 33] for at in range(0, len(body), 33)}) == len(body) // 33


def test_elgamal_refuses_a_wrong_key_and_a_damaged_file(run):
    picture((9, 7))
    run("lab elgamal keys secret public")
    run("lab elgamal keys other other.public")
    run("lab elgamal encrypt public image.png sent")
    Path("cut").write_bytes(Path("sent").read_bytes()[:-66])
    for given, cause in {
        "other sent": "another key",
        "secret cut": "damaged",
        "public sent": "not a secret key",
        "secret image.png": "was not made by",
    }.items():
        assert cause in run(f"lab elgamal decrypt {given} back", status=1)
    assert not Path("back").exists()


def test_an_experiment_says_how_to_get_torch(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "coprime.lab.deepgan", raising=False)
    assert "pip install '.[torch]'" in run("lab keygen", status=1)
