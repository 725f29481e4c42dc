"""What every format's reader gives back, and the limits that they share."""

from dataclasses import dataclass
from typing import NamedTuple

from coprime_ledger.errors import BadInput

MAX_FILE_BYTES = 4 << 30
MAX_PIXELS = 80_000_000
MAX_FRAMES = 100_000
MAX_DECODED_BYTES = 8 << 30

MODALITY = "[A-Z][A-Z0-9_]{1,15}"

# A face cannot be rendered from fewer.
VOLUME_SLICES = 8
UNKNOWN_VOLUME = "a volume that may be of a head"

Key = tuple[str, str]
"""Something that a labels file can know an image by: a column, and a value in it."""


@dataclass(frozen=True)
class Cleaned:
    data: bytes
    hold: str
    """Why its content may identify a patient, if it may."""
    device: str
    """What made it, and at what size. Files that agree in this have their text in one place."""
    patient: str = ""
    """The pseudonym in it. Only DICOM has one."""
    flagged: bool = False
    """Whether its format can say that it has burned-in text. Only DICOM can."""
    frames: int = 1
    """Of a file that is not an image, none."""
    modality: str = ""
    identity: bytes = b""
    """A keyed hash of what arrived. Unlike `data`, it outlasts a change to what is removed."""


class Box(NamedTuple):
    """A rectangle of the picture as a viewer shows it, in pixels from the top left."""

    x: int
    y: int
    width: int
    height: int

    def within(self, width: int, height: int) -> tuple[slice, slice]:
        """Its rows and its columns."""
        if not (0 <= self.x < width and 0 <= self.y < height and min(self.width, self.height) > 0):
            raise BadInput(
                f"The box {','.join(map(str, self))} misses a {width} × {height} picture."
            )
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


def require_size(width: int, height: int, frames: int = 1, bytes_per_pixel: float = 1) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"It has {width} × {height} pixels, and the limit is {MAX_PIXELS:,}.")
    if frames > MAX_FRAMES:
        raise BadInput(f"It has {frames:,} frames, and the limit is {MAX_FRAMES:,}.")
    if width * height * frames * bytes_per_pixel > MAX_DECODED_BYTES:
        raise BadInput(f"Its pixels are over the limit of {MAX_DECODED_BYTES >> 30} GiB.")


def spaced(frames: int, wanted: int) -> list[int]:
    """The middles of `wanted` equal parts of a volume, or every frame if it has no more."""
    count = min(frames, wanted)
    return [(2 * part + 1) * frames // (2 * count) for part in range(count)]
