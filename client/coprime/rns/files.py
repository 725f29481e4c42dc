"""Pixels exactly as a file stores them, in and out. Pillow alone would cut 16-bit colour to 8."""

import io
import warnings
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from coprime_ledger.errors import BadInput
from coprime_node.disk import Location, write_atomically
from coprime_rns import Integers

KEYWORD = "coprime-rns"
MODES = "L", "LA", "RGB", "RGBA", "I;16", "I;16B", "I;16L"
# The signature and the header chunk.
PNG_HEAD = 33


def read(source: Location, limit: int) -> tuple[Integers, str]:
    """Return rows × columns × channels of 8 or 16 bits, and the note that `write` left, if any."""
    path = Path(source)
    if not path.is_file():
        raise BadInput(f"{path} is not a file.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=["PNG", "JPEG", "TIFF"]) as picture,
        ):
            if picture.width * picture.height > limit:
                raise BadInput(f"{path} has more pixels than the limit of {limit:,}.")
            if getattr(picture, "n_frames", 1) > 1:
                raise BadInput(f"{path} has several frames.", hint="Save each as a file.")
            return np.atleast_3d(_pixels(path, picture)), str(picture.info.get(KEYWORD, ""))
    except UnidentifiedImageError:
        raise BadInput(f"{path} is not a PNG, JPEG or TIFF image.") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise BadInput(f"{path} cannot be read: {error}") from None


def _pixels(path: Path, picture: Image.Image) -> Integers:
    if picture.format == "PNG":
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    if picture.mode in ("1", "P"):
        return np.asarray(picture.convert("L" if picture.mode == "1" else "RGB"))
    pixels = np.asarray(picture)
    tags = getattr(picture, "tag_v2", {})
    cut = np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8 * pixels.itemsize
    signed = np.max(tags.get(ExifTags.Base.SampleFormat, 1)) > 1
    if picture.mode not in MODES or cut or signed:
        raise BadInput(
            f"{path} is not grey or RGB of 8 unsigned bits, or grey of 16.",
            hint="Save it as a PNG file, which may also be 16-bit colour.",
        )
    return pixels.astype(pixels.dtype.newbyteorder("="))


def write(path: Path, pixels: Integers, note: bytes = b"") -> None:
    data = io.BytesIO(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    text = b"tEXt" + KEYWORD.encode() + b"\0" + note
    chunk = (len(text) - 4).to_bytes(4) + text + zlib.crc32(text).to_bytes(4) if note else b""
    write_atomically(path, data.read(PNG_HEAD) + chunk + data.read())
