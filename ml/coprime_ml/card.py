"""The enrolment card: a 160-bit fingerprint as digits and bars, to print and to photograph."""

import zlib
from textwrap import wrap

from PIL import Image, ImageDraw, ImageFont

from coprime_ml import bars

FORMAT = "1"
FINGERPRINT_BYTES, FINGERPRINT_DIGITS, CHECKSUM_DIGITS = 20, 49, 10
HEADER, FOOTER, LINE = 130, 250, 44


def digits(fingerprint: bytes) -> str:
    """The format, the fingerprint in decimal, and the CRC-32 of those: sixty digits."""
    body = f"{FORMAT}{int.from_bytes(fingerprint):0{FINGERPRINT_DIGITS}}"
    return f"{body}{zlib.crc32(body.encode()):0{CHECKSUM_DIGITS}}"


def draw(fingerprint: bytes, title: str) -> Image.Image:
    panel = bars.draw(text := digits(fingerprint))
    card = Image.new("L", (panel.width, HEADER + panel.height + FOOTER), "white")
    card.paste(panel, (0, HEADER))
    pen, left, below = ImageDraw.Draw(card), bars.MARGIN * bars.BAND_PIXELS, HEADER + panel.height
    small, large = ImageFont.load_default(30), ImageFont.load_default(44)
    pen.text((left, 36), "Coprime enrolment card", "black", small)
    pen.text((left, 80), title, "black", large if len(title) < 40 else small)
    for number, row in enumerate(wrap(text, bars.PER_ROW)):
        spaced = "   ".join(wrap(row, 5))
        pen.text((left, below + number * LINE - 16), spaced, "black", ImageFont.load_default(36))
    pen.text(
        (left, below + 3 * LINE + 20), f"Fingerprint {fingerprint.hex(' ', 2)}", "black", small
    )
    return card


def read(picture: Image.Image) -> bytes:
    """The fingerprint on the one card in a photo or a scan."""
    readings = set(bars.readings(picture))
    match [fingerprint for text in readings if (fingerprint := _checked(text))]:
        case [fingerprint]:
            return fingerprint
        case [] if readings:
            raise ValueError("Its bars do not match their checksum.")
        case []:
            raise ValueError("It shows no whole frame of bars that can be read.")
        case several:
            raise ValueError(f"It shows {len(several)} different cards.")


def _checked(text: str) -> bytes | None:
    number = int(text[1 : 1 + FINGERPRINT_DIGITS] or 0) % (1 << 8 * FINGERPRINT_BYTES)
    fingerprint = number.to_bytes(FINGERPRINT_BYTES)
    return fingerprint if digits(fingerprint) == text else None
