"""A pydicom decoder for lossless and 12-bit JPEG, on libjpeg-turbo. pydicom's own is GPL."""

from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

SYNTAXES = uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1
DECODER_DEPENDENCIES = dict.fromkeys(SYNTAXES, ("imagecodecs",))


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin("imagecodecs", (__name__, decode.__name__))


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode(frame: bytes, runner: Any) -> bytes:
    from imagecodecs import jpeg8_decode

    # The same colour space in and out: pydicom converts by what the data set says.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    values = jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return bytes(values.astype(f"<u{runner.bits_allocated // 8}").tobytes())
