"""PNG, JPEG and TIFF. PNG and JPEG lose their metadata with no change to the compressed pixels."""

import io
import re
import zlib
from collections.abc import Sequence

from PIL import ExifTags, Image, ImageOps, ImageSequence

from coprime_ledger.errors import BadInput
from coprime_node.intake.cleaned import Box, Cleaned, require_size, spaced
from coprime_node.intake.render import render_picture

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
SIGNATURES: dict[str, bytes | tuple[bytes, ...]] = {
    "png": PNG_SIGNATURE,
    "jpg": b"\xff\xd8\xff",
    "tif": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}

PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}

START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
JFIF, EXIF, ADOBE = 0xE0, 0xE1, 0xEE
# Inside a scan, 0xFF is followed by a stuffed zero or a restart marker. Anything else ends it.
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


def clean(data: bytes) -> Cleaned:
    picture = _open(data)
    device = f"{picture.format} {picture.width}×{picture.height}"
    if picture.format == "TIFF":
        pages = _pages(picture)
        return Cleaned(_saved(pages, "TIFF"), "", device, frames=len(pages))
    # The smallest size at which a JPEG decodes still reads every byte of it.
    picture.draft(None, (1, 1))
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    render_picture(picture)
    strip = _strip_png if picture.format == "PNG" else _strip_jpeg
    return Cleaned(strip(data, orientation), "", device)


def frames(data: bytes, wanted: int) -> list[Image.Image]:
    picture, shown = _open(data), []
    for page in spaced(getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1, wanted):
        picture.seek(page)
        shown.append(render_picture(picture))
    return shown


def mask(data: bytes, boxes: Sequence[Box]) -> bytes:
    """A JPEG becomes a PNG, so that nothing outside the boxes changes."""
    pages = _pages(picture := _open(data))
    for page in pages:
        for rows, columns in (box.within(*page.size) for box in boxes):
            page.paste(0, (columns.start, rows.start, columns.stop, rows.stop))
    return _saved(pages, "TIFF" if picture.format == "TIFF" else "PNG")


def _open(data: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "TIFF"])
    require_size(*picture.size)
    return picture


def _pages(picture: Image.Image) -> list[Image.Image]:
    """Each page the right way up, as pixels and nothing else."""
    pages: list[Image.Image] = []
    for page in ImageSequence.Iterator(picture) if picture.format == "TIFF" else [picture]:
        require_size(*page.size, len(pages) + 1, 4)
        upright = ImageOps.exif_transpose(page)
        if upright.mode in ("P", "CMYK", "YCbCr"):
            upright = render_picture(upright)
        pages.append(Image.frombytes(upright.mode, upright.size, upright.tobytes()))
    return pages


def _saved(pages: list[Image.Image], kind: str) -> bytes:
    first, *others = pages
    first.save(output := io.BytesIO(), kind, save_all=bool(others), append_images=others)
    return output.getvalue()


def _strip_png(data: bytes, orientation: int) -> bytes:
    kept, at = [PNG_SIGNATURE], len(PNG_SIGNATURE)
    while at + 12 <= len(data):
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        if kind in PNG_PIXEL_CHUNKS:
            kept.append(data[at:end])
        if kind == b"IHDR" and (exif := _exif(orientation).removeprefix(b"Exif\0\0")):
            body = b"eXIf" + exif
            kept.append(len(exif).to_bytes(4) + body + zlib.crc32(body).to_bytes(4))
        if kind == b"IEND":
            return b"".join(kept[:-1]) + bytes(4) + kind + zlib.crc32(kind).to_bytes(4)
        at = end
    raise BadInput("The PNG file is cut short.")


def _strip_jpeg(data: bytes, orientation: int) -> bytes:
    colour: list[bytes] = []
    pixels: list[bytes] = []
    at = 2
    while found := JPEG_MARKER.search(data, at):
        start, marker = found.start(), found[0][1]
        if marker == END_OF_IMAGE:
            exif = _exif(orientation)
            turn = _segment(EXIF, exif) if exif else b""
            return b"".join([data[:2], *colour, turn, *pixels, found[0]])
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        body = data[start + 4 : at]
        if marker == START_OF_SCAN and (following := JPEG_MARKER.search(data, at)):
            at = following.start()
        if marker < JFIF:
            pixels.append(data[start:at])
        # A decoder needs the heads of these two in order to know the colour space.
        elif marker == JFIF and body.startswith(b"JFIF\0"):
            colour.append(_segment(JFIF, body[:12] + bytes(2)))
        elif marker == ADOBE and body.startswith(b"Adobe"):
            colour.append(_segment(ADOBE, body[:12]))
    raise BadInput("The JPEG file is cut short.")


def _segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def _exif(orientation: int) -> bytes:
    """EXIF that says which way up the picture is and nothing else, or none if it is upright."""
    if orientation not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()
