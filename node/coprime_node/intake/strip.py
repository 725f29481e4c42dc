"""Taking the metadata out of PNG and JPEG files, with no change to the compressed pixels."""

import re
import zlib

from PIL import ExifTags, Image

from coprime_ledger.errors import BadInput

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"

PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}

START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
JFIF, EXIF, ADOBE = 0xE0, 0xE1, 0xEE
# Inside a scan, 0xFF is followed by a stuffed zero or a restart marker. Anything else ends it.
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


def strip_png(data: bytes, orientation: int) -> bytes:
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


def strip_jpeg(data: bytes, orientation: int) -> bytes:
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
