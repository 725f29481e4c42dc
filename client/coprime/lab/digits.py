"""Digit bars on their own, with no checksum."""

from PIL import Image

from coprime._arguments import checked
from coprime._files import FORMATS, open_picture, save_picture
from coprime_ledger.errors import BadInput
from coprime_ml import bars
from coprime_node.disk import Location, new_file


def encode_digits(digits: str, file: Location, *, permuted: bool = False) -> None:
    with checked():
        picture = bars.draw(digits, bars.PERMUTED if permuted else bars.PLAIN)
    save_picture(new_file(file, *FORMATS), picture)


def decode_digits(file: Location) -> str:
    """Read a picture by its contours. The picture says which encoding it has."""
    return found(by_contours(open_picture(file)), file)


def by_contours(picture: Image.Image) -> str:
    """Nothing, if the readings disagree."""
    readings = set(bars.readings(picture))
    return readings.pop() if len(readings) == 1 else ""


def found(digits: str, file: Location) -> str:
    if not digits:
        raise BadInput(
            f"{file} does not show one clear frame of bars.",
            hint="It must be in focus, with the whole frame in view.",
        )
    return digits
