"""NIfTI volumes, plain or gzipped."""

import gzip
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from coprime_ledger.errors import BadInput
from coprime_node.intake.cleaned import (
    UNKNOWN_VOLUME,
    VOLUME_SLICES,
    Box,
    Cleaned,
    require_size,
    spaced,
)
from coprime_node.intake.render import eight_bits, stretched

GZIP = b"\x1f\x8b"
MAGIC_1, MAGIC_2 = slice(344, 348), slice(4, 8)
TEXT_FIELDS = "data_type", "db_name", "descrip", "aux_file", "intent_name", "unused_str"


def is_nifti(head: bytes) -> bool:
    """A gzipped file can be nothing else that is read here."""
    return head.startswith(GZIP) or head[MAGIC_1] == b"n+1\0" or head[MAGIC_2] == b"n+2\0"


def clean(data: bytes) -> Cleaned:
    """The voxels are copied as they are, scaling and all, behind a header with no text."""
    from nibabel.orientations import io_orientation

    image = _open(data)
    header, stored = image.header.copy(), image.dataobj
    for field in TEXT_FIELDS:
        if field in header:
            header[field] = b""
    header.extensions.clear()
    header.set_slope_inter(stored.slope, stored.inter)
    header.set_data_offset(header.single_vox_offset)
    header.write_to(output := io.BytesIO())
    output.write(stored.get_unscaled().tobytes("F"))
    # Nothing in the format says which part of the body it shows.
    sides = image.shape[:3]
    hold = UNKNOWN_VOLUME if len(sides) == 3 and min(sides) >= VOLUME_SLICES else ""
    slices = (
        1 if len(sides) < 3 or 1 in sides else sides[io_orientation(image.affine)[:, 0].argmax()]
    )
    return Cleaned(output.getvalue(), hold, f"NIfTI {'×'.join(map(str, sides))}", frames=slices)


def frames(data: bytes, wanted: int) -> list[Image.Image]:
    image = _open(data)
    volume = _as_shown(image, np.asanyarray(image.dataobj))[..., 0]
    chosen = volume[spaced(len(volume), wanted)]
    if chosen.dtype.names:
        return [Image.fromarray(np.dstack([picture[name] for name in "RGB"])) for picture in chosen]
    black, white = image.header["cal_min"], image.header["cal_max"]
    # One scale for all the slices, as in a viewer.
    strip = np.concatenate(chosen.real)
    shown = eight_bits(strip, black, white) if white > black else stretched(strip)
    return list(map(Image.fromarray, np.split(np.asarray(shown), len(chosen))))


def mask(data: bytes, boxes: Sequence[Box]) -> bytes:
    """For a cleaned file, whose voxels end it."""
    image = _open(data)
    stored = np.array(image.dataobj.get_unscaled(), order="F")
    shown = _as_shown(image, stored)
    for box in boxes:
        shown[:, *box.within(shown.shape[2], shown.shape[1])] = 0
    return data[: image.dataobj.offset] + stored.tobytes("F")


def _open(data: bytes) -> Any:
    # Imported here, since it is slow to load and most hospitals have no NIfTI.
    import nibabel

    stream: Any = gzip.open(io.BytesIO(data)) if data.startswith(GZIP) else io.BytesIO(data)  # noqa: SIM115
    head = stream.read(MAGIC_1.stop)
    if head.startswith(GZIP) or not is_nifti(head):
        raise BadInput("It is gzipped, and not NIfTI.", hint="Unpack it first.")
    stream.seek(0)
    kind = nibabel.Nifti2Image if head[MAGIC_2] == b"n+2\0" else nibabel.Nifti1Image
    image = kind.from_stream(stream)
    width, height, *rest = *image.shape, 1
    require_size(width, height, math.prod(rest), image.get_data_dtype().itemsize)
    return image


def _as_shown(image: Any, values: Any) -> Any:
    """A view by slice, row, column and time, as radiologists see it.

    Slices are axial, with the front at the top and the patient's right on the left. A single
    slice is shown in its own plane.
    """
    from nibabel.orientations import apply_orientation, io_orientation

    sides = (*values.shape, 1, 1)[:3]
    volume = values.reshape(*sides, -1, order="F")
    canonical = apply_orientation(volume, io_orientation(image.affine))
    across = canonical.shape.index(1) if 1 in canonical.shape[:2] else 2
    return np.moveaxis(canonical, across, 0)[:, ::-1, ::-1].swapaxes(1, 2)
