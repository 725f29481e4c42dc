"""DLIDIC-SCPS's four shares of an image, each a PNG file."""

import secrets
import zlib
from pathlib import Path

import numpy as np

from coprime.rns import files
from coprime_ledger.errors import BadInput
from coprime_ml.papers.scrambling import SHARES, divided_shares, xor_shares
from coprime_node.disk import Location, new_file, require_unused
from coprime_node.intake.cleaned import MAX_PIXELS
from coprime_rns import Integers

FORMAT = 1
NAMES = [f"share-{number}.png" for number in range(1, SHARES + 1)]


def split_image(image: Location, folder: Location, *, divided: bool = False) -> tuple[Path, ...]:
    """Write XOR shares into a new folder, or the paper's `divided` ones, which show the image."""
    require_unused(folder := Path(folder))
    pixels, _ = files.read(image, MAX_PIXELS)
    folder.mkdir(parents=True, exist_ok=True)
    split, shares = secrets.token_hex(8), (divided_shares if divided else xor_shares)(pixels)
    for name, share in zip(NAMES, shares, strict=True):
        files.write(folder / name, share, _label(split, name, divided, share).encode())
    return tuple(folder / name for name in NAMES)


def join_shares(folder: Location, image: Location) -> None:
    """Write the image back as a PNG file, pixel for pixel."""
    path = new_file(image, ".png")
    shares, labels = zip(
        *(files.read(Path(folder, name), MAX_PIXELS) for name in NAMES), strict=True
    )
    split = labels[0].partition(" ")[0]
    for divided, combine in (False, np.bitwise_xor), (True, np.add):
        named = zip(NAMES, shares, strict=True)
        if labels == tuple(_label(split, name, divided, share) for name, share in named):
            files.write(path, combine.reduce(shares, dtype=shares[0].dtype))
            return
    raise BadInput(f"The shares in {folder} have been changed, or are not all from one split.")


def _label(split: str, name: str, divided: bool, share: Integers) -> str:
    """It depends on no other share, and so tells nothing of the image that the share does not."""
    return (
        f"{split} {FORMAT} {name} {'divided' if divided else 'xor'} {zlib.crc32(share.tobytes())}"
    )
