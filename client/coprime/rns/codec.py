"""An image file to its RNS image, and back.

An 8-bit sample becomes a 10-bit word in a 16-bit PNG. A 16-bit sample needs 19 bits, which no PNG
sample has, so its three residues become the red, green and blue of an 8-bit one.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from coprime.rns import files
from coprime_ledger.errors import BadInput
from coprime_node.disk import Location, new_file
from coprime_node.intake.cleaned import MAX_PIXELS
from coprime_node.records import Record
from coprime_rns import CHANNELS, Integers, Ring

RINGS = {8: Ring(3), 16: Ring(6)}
"""The smallest ring for each depth."""


class Note(Record):
    """Kept in the PNG file. One that hardware wrote has none, and is read with these defaults."""

    side_by_side: int = Field(default=1, ge=1, le=4)
    """How many pixels stand for one: a 16-bit image's channels."""


@dataclass(frozen=True)
class Coded:
    file: Path
    width: int
    height: int
    channels: int
    bits: int
    """These four describe the plain image."""
    moduli: tuple[int, int, int]


def encode(source: Location, target: Location) -> Coded:
    """Write an image's RNS image to a new PNG file. It is as revealing as the image."""
    path = new_file(target, ".png")
    pixels, _ = files.read(source, MAX_PIXELS)
    coded, ring = _describe(path, pixels), RINGS[8 * pixels.itemsize]
    if coded.bits == 8:
        files.write(path, ring.encode(pixels), Note().to_bytes())
        return coded
    if pixels.size > MAX_PIXELS:
        raise BadInput(f"{source} has more 16-bit samples than the limit of {MAX_PIXELS:,}.")
    planes = ring.split(ring.encode(pixels.reshape(coded.height, -1))).astype(np.uint8)
    files.write(path, np.moveaxis(planes, 0, -1), Note(side_by_side=coded.channels).to_bytes())
    return coded


def decode(source: Location, target: Location) -> Coded:
    """Write the very pixels that were encoded to a new PNG file."""
    path = new_file(target, ".png")
    stored, text = files.read(source, MAX_PIXELS)
    note = Note.from_bytes(text.encode() or b"{}", f"The note in {source}")
    try:
        pixels = _decoded(stored, note)
    except ValueError as error:
        raise BadInput(
            f"{source} is not an RNS image. {error}",
            hint="Give a file just as `coprime rns encode` wrote it.",
        ) from None
    files.write(path, pixels)
    return _describe(path, pixels)


def _decoded(stored: Integers, note: Note) -> Integers:
    if stored.itemsize == 2:
        return RINGS[8].decode(stored, np.uint8)
    if stored.shape[2] != CHANNELS or stored.shape[1] % note.side_by_side:
        raise ValueError("It is neither 16-bit nor three planes of residues.")
    words = RINGS[16].join(np.moveaxis(stored, -1, 0))
    return RINGS[16].decode(words, np.uint16).reshape(len(stored), -1, note.side_by_side)


def _describe(path: Path, pixels: Integers) -> Coded:
    (height, width, channels), bits = pixels.shape, 8 * pixels.itemsize
    return Coded(path, width, height, channels, bits, RINGS[bits].moduli)
