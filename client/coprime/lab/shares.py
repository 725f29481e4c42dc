"""DLIDIC-SCPS's four shares of an image, each a PNG file."""

import io
import secrets
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from coprime._files import new_file, open_picture, read_file
from coprime_ledger.errors import BadInput
from coprime_ml.papers import Pixels
from coprime_ml.papers.scrambling import SHARES, divided_shares, xor_shares
from coprime_node.disk import Location, require_unused, write_atomically
from coprime_node.intake.images import suffix

FORMAT = 1
NAMES = [f"share-{number}.png" for number in range(1, SHARES + 1)]


def split_image(image: Location, folder: Location, *, divided: bool = False) -> tuple[Path, ...]:
    """Write XOR shares into a new folder, or the paper's `divided` ones, which show the image."""
    require_unused(folder := Path(folder))
    pixels, _ = _open(image)
    folder.mkdir(parents=True, exist_ok=True)
    split, shares = secrets.token_hex(8), (divided_shares if divided else xor_shares)(pixels)
    for name, share in zip(NAMES, shares, strict=True):
        _save(folder / name, share, _label(split, name, divided, share))
    return tuple(folder / name for name in NAMES)


def join_shares(folder: Location, image: Location) -> None:
    """Write the image back as a PNG file, pixel for pixel."""
    path = new_file(image, ".png")
    shares, labels = zip(*(_open(Path(folder, name)) for name in NAMES), strict=True)
    split = labels[0].partition(" ")[0]
    for divided, combine in (False, np.bitwise_xor), (True, np.add):
        named = zip(NAMES, shares, strict=True)
        if labels == tuple(_label(split, name, divided, share) for name, share in named):
            _save(path, combine.reduce(shares, dtype=shares[0].dtype), "")
            return
    raise BadInput(f"The shares in {folder} have been changed, or are not all from one split.")


def _label(split: str, name: str, divided: bool, share: Pixels) -> str:
    """It depends on no other share, and so tells nothing of the image that the share does not."""
    return (
        f"{split} {FORMAT} {name} {'divided' if divided else 'xor'} {zlib.crc32(share.tobytes())}"
    )


def _open(location: Location) -> tuple[Pixels, str]:
    """The stored values, where `open_picture` would give those that a viewer shows."""
    shown, data = open_picture(location), read_file(location)
    if suffix(data) in ("png", "jpg", "tif"):
        picture = Image.open(io.BytesIO(data))
        # Pillow opens 16-bit colour as 8-bit.
        deep = picture.mode != "I;16" and ";16" in str(picture.tile)
        if getattr(picture, "n_frames", 1) == 1 and not deep:
            stored = ImageOps.exif_transpose(picture)
            if stored.mode in ("1", "P"):
                stored = stored.convert("RGBA") if stored.has_transparency_data else shown
            if stored.mode in ("L", "LA", "RGB", "RGBA", "I;16"):
                return np.asarray(stored), str(picture.info.get("coprime", ""))
    raise BadInput(
        f"{location} could not come back whole from PNG shares.",
        hint="Give a PNG, JPEG or TIFF file of one 8-bit picture, or of a 16-bit grey one.",
    )


def _save(path: Path, pixels: Pixels, label: str) -> None:
    (text := PngImagePlugin.PngInfo()).add_text("coprime", label)
    Image.fromarray(pixels).save(output := io.BytesIO(), "PNG", pnginfo=text if label else None)
    write_atomically(path, output.getvalue())
