"""DICOM's element structure (PS3.5, section 7), read and written without decoding any value.

De-identification touches few of a file's elements. Passing the rest through as bytes is several
times faster than pydicom's objects, and keeps a value that pydicom would reject just as it was.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from mmap import mmap
from struct import Struct
from typing import Any, Self

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import DicomDictionary, keyword_dict

from coprime_ledger.errors import BadInput
from coprime_node.intake.cleaned import MAX_FILE_BYTES

MAX_NESTING = 32
PREAMBLE, MAGIC = 128, b"DICM"
UNDEFINED = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
AFTER_META, FIRST_PIXELS, PIXEL_DATA, NO_TAG = 0x00030000, 0x7FE00008, 0x7FE00010, 1 << 32
LONG_VRS = set(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
SHORT_VRS = set(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
IMPLICIT, ENCAPSULATED = b"", b"encapsulated"
"""These stand in for a VR: where the file gives none, and for compressed pixels."""
IMPLEMENTATION = b"2.25.154698655589306350281636827192504084621"

NOT_AN_IMAGE = "It is not a DICOM, NIfTI, PNG, JPEG or TIFF image."

Source = bytes | memoryview | mmap


class Encoding:
    def __init__(self, order: str, implicit: bool) -> None:
        self.implicit = implicit
        self.plain, self.short = Struct(f"{order}HHL"), Struct(f"{order}HH2sH")
        self.long, self.number = Struct(f"{order}HH2s2xL"), Struct(f"{order}H")


IMPLICIT_LITTLE, LITTLE, BIG = Encoding("<", True), Encoding("<", False), Encoding(">", False)


@dataclass
class Elements:
    """A data set: a VR and a value for each tag. A value is bytes, or a list of these."""

    encoding: Encoding
    depth: int = 0
    values: dict[int, tuple[bytes, Any]] = field(default_factory=dict)
    character_set: str = ""

    def __contains__(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self.values

    def text(self, name: str | int) -> str:
        """With backslashes between several values. Empty if the element is absent."""
        _, value = self.values.get(
            keyword_dict[name] if isinstance(name, str) else name, (b"", b"")
        )
        raw = b"" if isinstance(value, list) else bytes(value)
        if raw.isascii() and b"\x1b" not in raw:
            return raw.decode().strip(" \0")
        named = self.text("SpecificCharacterSet") if name != "SpecificCharacterSet" else ""
        encodings = convert_encodings((named or self.character_set).split("\\"))
        return decode_bytes(raw, encodings, set(b"^=\\")).strip(" \0")

    def number(self, keyword: str, default: int = 0) -> int:
        """An unsigned short."""
        vr, value = self.values.get(keyword_dict[keyword], (b"", b""))
        encoding = LITTLE if vr == b"UN" else self.encoding
        return int(encoding.number.unpack_from(value)[0]) if len(value) >= 2 else default

    def items(self, name: str | int) -> list["Elements"]:
        """A sequence's items, which are read when they are first asked for."""
        if (tag := keyword_dict[name] if isinstance(name, str) else name) not in self.values:
            return []
        vr, value = self.values[tag]
        if not isinstance(value, list):
            value, _ = self._read_items(value, 0, vr)
            self.values[tag] = b"SQ", value
        for item in value:
            item.character_set = self.text("SpecificCharacterSet") or self.character_set
        return list(value)

    def set(self, tag: int, vr: bytes, value: bytes) -> None:
        self.values[tag] = vr, value + (b"\0" if vr == b"UI" else b" ") * (len(value) & 1)

    def read(self, data: Source, at: int, end: int, stop: int = NO_TAG) -> int:
        """Take in elements up to `end`, an item's end or the tag `stop`. Returns the place."""
        values, encoding = self.values, self.encoding
        plain = encoding.plain.unpack_from
        short = encoding.short.unpack_from
        implicit = encoding.implicit
        while at + 8 <= end:
            group, element, vr, length = short(data, at)
            tag, start = group << 16 | element, at + 8
            if tag >= stop or tag == ITEM_END:
                return start if tag == ITEM_END else at
            if implicit or (vr not in SHORT_VRS and vr not in LONG_VRS):
                # Some writers leave out the VRs that they promised, in a whole file or in an item.
                vr, length = IMPLICIT, plain(data, at)[2]
            elif vr in LONG_VRS:
                length, start = encoding.long.unpack_from(data, at)[3], at + 12
            if length != UNDEFINED:
                if (at := start + length) > end:
                    if PIXEL_DATA in values:
                        return end  # Only litter follows the pixels.
                    raise _cut_short()
                values[tag] = vr, data[start:at]
            elif tag == PIXEL_DATA:
                at = self._skip_fragments(data, start, end)
                values[tag] = ENCAPSULATED, data[start:at]
            else:
                items, at = self._read_items(data, start, vr)
                values[tag] = b"SQ", items
        return at

    def pieces(self, encoding: Encoding) -> Iterator[Source]:
        for tag in sorted(self.values):
            (vr, value), group, element = self.values[tag], tag >> 16, tag & 0xFFFF
            if isinstance(value, list):
                bodies = (b"".join(item.pieces(encoding)) for item in value)
                value = b"".join(encoding.plain.pack(0xFFFE, 0xE000, len(b)) + b for b in bodies)
            length = len(value)
            if vr == ENCAPSULATED:
                vr, length = b"OB", UNDEFINED
            if encoding.implicit:
                yield encoding.plain.pack(group, element, length)
            elif (vr := vr or _usual_vr(tag)) in LONG_VRS or length > 0xFFFF:
                yield encoding.long.pack(group, element, vr if vr in LONG_VRS else b"UN", length)
            else:
                yield encoding.short.pack(group, element, vr, length)
            yield value

    def _read_items(self, data: Source, at: int, vr: bytes) -> tuple[list["Elements"], int]:
        if self.depth >= MAX_NESTING:
            raise BadInput(f"Its sequences are nested more than {MAX_NESTING} deep.")
        encoding, items = IMPLICIT_LITTLE if vr == b"UN" else self.encoding, []
        while at < len(data):
            group, element, length = encoding.plain.unpack_from(data, at)
            tag, at = group << 16 | element, at + 8
            if tag == SEQUENCE_END:
                break
            end = len(data) if length == UNDEFINED else at + length
            if tag != ITEM or end > len(data):
                raise _cut_short()
            items.append(item := Elements(encoding, self.depth + 1))
            reached = item.read(data, at, end)
            at = reached if length == UNDEFINED else end
        return items, at

    def _skip_fragments(self, data: Source, at: int, end: int) -> int:
        while at + 8 <= end:
            group, element, length = self.encoding.plain.unpack_from(data, at)
            if group << 16 | element == SEQUENCE_END:
                return at + 8
            at += 8 + length
        raise _cut_short()


class Directory(BadInput):
    """A DICOMDIR, which only lists the files beside it."""


@dataclass(frozen=True)
class File:
    syntax: str
    body: Elements

    @classmethod
    def read(cls, data: Source, *, header_only: bool = False) -> Self:
        """With or without a preamble and a file meta header."""
        marked, meta = data[PREAMBLE : PREAMBLE + len(MAGIC)] == MAGIC, Elements(LITTLE)
        at = PREAMBLE + len(MAGIC) if marked else 0
        if not marked and bytes(data[:2]) not in (b"\x02\0", b"\x08\0", b"\0\x08"):
            raise BadInput(NOT_AN_IMAGE, hint="Move it out of the folder.")
        if data[at : at + 2] == b"\x02\0":
            at = meta.read(data, at, len(data), AFTER_META)
        if meta.text("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
            raise Directory("It is a DICOMDIR.")
        if not (syntax := meta.text("TransferSyntaxUID")):
            explicit = uid.ExplicitVRLittleEndian if data[at] else uid.ExplicitVRBigEndian
            syntax = (
                explicit
                if bytes(data[at + 4 : at + 6]) in SHORT_VRS
                else uid.ImplicitVRLittleEndian
            )
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            data, at, syntax = _inflated(data, at), 0, uid.ExplicitVRLittleEndian
        if not syntax.startswith("1.2.840.10008.1.2"):
            raise BadInput("It has a private transfer syntax.", hint="Export it in a standard one.")
        body = Elements(_encoding(syntax))
        body.read(data, at, len(data), FIRST_PIXELS if header_only else NO_TAG)
        if not body.text("SOPClassUID"):
            raise BadInput("It is DICOM with no SOP Class UID.", hint="Export it again.")
        return cls(syntax, body)

    def to_bytes(self) -> bytes:
        """With a blank preamble, and a file meta header that is written afresh."""
        meta = Elements(LITTLE)
        meta.set(0x00020001, b"OB", b"\0\1")
        meta.set(0x00020002, b"UI", self.body.text("SOPClassUID").encode())
        meta.set(0x00020003, b"UI", self.body.text("SOPInstanceUID").encode())
        meta.set(0x00020010, b"UI", self.syntax.encode())
        meta.set(0x00020012, b"UI", IMPLEMENTATION)
        meta.set(0x00020013, b"SH", b"COPRIME")
        header = b"".join(meta.pieces(LITTLE))
        length = LITTLE.short.pack(2, 0, b"UL", 4) + len(header).to_bytes(4, "little")
        body = self.body.pieces(_encoding(self.syntax))
        return b"".join([bytes(PREAMBLE), MAGIC, length, header, *body])


def _encoding(syntax: str) -> Encoding:
    if syntax == uid.ImplicitVRLittleEndian:
        return IMPLICIT_LITTLE
    return BIG if syntax == uid.ExplicitVRBigEndian else LITTLE


@cache
def _usual_vr(tag: int) -> bytes:
    """Where the dictionary says "OB or OW", the last."""
    return DicomDictionary[tag][0][-2:].encode() if tag in DicomDictionary else b"UN"


def _inflated(data: Source, at: int) -> bytes:
    inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[at:], MAX_FILE_BYTES + 1)
    if len(inflated) > MAX_FILE_BYTES:
        raise BadInput(f"It inflates to more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    return inflated


def _cut_short() -> BadInput:
    return BadInput("It is cut short, or damaged.", hint="Export it again.")
