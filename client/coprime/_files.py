"""Single pictures and files that a command reads or makes."""

import io
from pathlib import Path

from PIL import Image

from coprime_ledger.errors import BadInput
from coprime_node.disk import Location, write_atomically
from coprime_node.intake import images

DOTS_PER_INCH = 200
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF"}


def save_picture(path: Path, picture: Image.Image) -> None:
    kind = FORMATS[path.suffix.lower()]
    picture.save(output := io.BytesIO(), kind, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    write_atomically(path, output.getvalue())


def read_file(location: Location) -> bytes:
    try:
        return images.read_file(Path(location))
    except BadInput as error:
        raise BadInput(f"{location}: {error}") from None


def open_picture(location: Location) -> Image.Image:
    """As a viewer shows it, in 8-bit grey or RGB."""
    data = read_file(location)
    if images.suffix(data) == "dcm" and data[128:132] != b"DICM":
        raise BadInput(f"{location} is not a picture.", hint="Save it as JPEG, PNG or TIFF.")
    try:
        return images.render(data)
    except BadInput as error:
        raise BadInput(f"{location}: {error}") from None
