import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks import card as pictures
from coprime_ml import bars, card
from coprime_ml.papers import photos


def test_a_vote_with_a_card_is_cast_only_for_the_keys_that_it_shows(run, members):
    first, second, third = members.hospitals
    run("member card --home hospital-3 --picture old.png")
    printed = run("member card --home hospital-3 --new-keys --picture new.png")
    assert json.loads(printed) == json.loads(third.members.card().model_dump_json())
    Path("new.card").write_text(printed)
    assert "No vote" in run("member propose new.card --home hospital-1 --photo old.png", status=1)
    assert not first.members.motions()
    first.members.propose("new.card", photo="new.png")

    random, new = np.random.default_rng(0), Image.open("new.png")
    pictures.on_a_desk(new, random).save("photo.jpg")
    pictures.damaged(new.copy(), random).save("damaged.jpg")
    new.crop((0, 0, 900, new.height)).save("cut.png")
    Image.fromarray(np.hstack([new, Image.open("old.png")])).save("both.png")
    for file, cause in {
        "old.png": "but the motion's keys have",
        "damaged.jpg": "do not match their checksum",
        "cut.png": "no whole frame",
        "both.png": "2 different cards",
        "new.card": "is not a picture",
        "absent.png": "absent.png",
    }.items():
        assert cause in run(f"member vote hospital-3 --home hospital-2 --card {file}", status=1)
    assert second.members.motions()[0].votes == ("hospital-1",)

    voted = run("member vote hospital-3 --home hospital-2 --card photo.jpg --json")
    assert voted["votes"] == ["hospital-1", "hospital-2"]

    # A picture that cannot be written costs neither a file nor a generation of keys.
    assert "exists" in run("member card --home hospital-3 --new-keys --picture old.png", status=1)
    assert run("member card --home hospital-3 --picture new.pdf") == printed
    assert Path("new.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "distort", [photos.photographed, pictures.curled, pictures.faxed, pictures.any_angle]
)
def test_a_card_is_read_from_a_poor_picture(distort):
    assert pictures.outcomes(distort, 4, np.random.default_rng(0))["read"] == 4


@pytest.mark.parametrize("fingerprint", [bytes(20), b"\xff" * 20])
def test_a_card_is_read_any_way_up(fingerprint):
    small = photos.scaled(card.draw(fingerprint, "north, hospital"), 0.4)
    assert {card.read(small.transpose(way)) for way in Image.Transpose} == {fingerprint}


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (300, 300)])
def test_a_picture_of_nothing_is_refused(size):
    noise = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    with pytest.raises(ValueError, match="no whole frame"):
        card.read(Image.fromarray(noise))


def test_the_cards_digits_keep_their_format():
    assert card.digits(bytes(19) + b"\x07") == "1" + "0" * 48 + "7" + "4164915585"


@pytest.mark.parametrize("digits", ["9948155256", "72313", "81893419", "0", "007" * 33])
def test_digits_come_back_in_either_encoding(run, digits):
    run(f"lab digits encode {digits} plain.png")
    run(f"lab digits encode {digits} permuted.jpg --permuted")
    assert run("lab digits decode plain.png") == run("lab digits decode permuted.jpg")
    assert run("lab digits decode plain.png") == f"{digits}\n"


def test_the_permuted_heights_are_those_of_the_papers_table():
    ink = (np.asarray(bars.draw("2103459876", bars.PERMUTED)) == 0).sum(axis=0)
    heights = ink[112::56][2:12]
    assert list(np.diff(heights)) == [bars.BAND_PIXELS] * 9


@pytest.mark.parametrize("digits", ["12a", "١٢", "1" * 101])
def test_what_is_not_digits_is_refused(run, digits):
    assert "from 1 to 100 digits" in run(f"lab digits encode {digits} out.png", status=1)
