"""One way in for every format. A file's content says which it is, not its name."""

import hashlib
import mmap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from coprime_ledger.errors import BadInput
from coprime_node.crypto.tags import Tag
from coprime_node.intake import dicom, dicom_pixels, elements, nifti, pictures
from coprime_node.intake.cleaned import MAX_FILE_BYTES, Box, Cleaned, Key
from coprime_node.intake.pseudonyms import Pseudonyms

HEAD_BYTES = 352
TRIAL_STEP = 16

# These warnings quote the values that they complain of, which can be a patient's.
warnings.filterwarnings("ignore", module="pydicom|PIL|nibabel|openpyxl")


@dataclass(frozen=True)
class Header:
    """What a file says about itself. Only DICOM says anything."""

    keys: tuple[Key, ...] = ()
    modality: str = ""
    view: str = ""


def suffix(head: bytes) -> str:
    if head[128:132] != b"DICM":
        for kind, signature in pictures.SIGNATURES.items():
            if head.startswith(signature):
                return kind
        if nifti.is_nifti(head):
            return "nii"
    return "dcm"


def header(source: Path | bytes) -> Header:
    """Of a file on disk, only the pages that the header is in are read."""
    with _reading(), ExitStack() as stack:
        data: bytes | mmap.mmap
        if isinstance(source, bytes):
            data = source
        else:
            file = stack.enter_context(_regular(source).open("rb"))
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        if suffix(data[:HEAD_BYTES]) != "dcm":
            return Header()
        dataset = elements.File.read(data, header_only=True).body
        modality, view = (dataset.text(name).upper() for name in ("Modality", "ViewPosition"))
        return Header(tuple(dicom.label_keys(dataset)), modality, view)


def read_file(path: Path) -> bytes:
    with _reading():
        if (size := _regular(path).stat().st_size) > MAX_FILE_BYTES:
            raise BadInput(f"It has {size:,} bytes, and the limit is {MAX_FILE_BYTES >> 30} GiB.")
        return path.read_bytes()


def clean(data: bytes, patient: str | None, pseudonyms: Pseudonyms) -> Cleaned:
    """Take the identities out of a file."""
    with _reading():
        if (kind := suffix(data)) == "dcm":
            return dicom.clean(data, patient, pseudonyms)
        return nifti.clean(data) if kind == "nii" else pictures.clean(data)


def admit(data: bytes, patient: str, pseudonyms: Pseudonyms) -> Cleaned:
    """Clean a file for the archive: make sure that its pixels decode, and give it its identity."""
    cleaned, kind, digest = clean(data, patient, pseudonyms), suffix(data), hashlib.sha256()
    with _reading():
        if kind == "dcm" and cleaned.frames:
            dicom_pixels.frames(cleaned.data, 1, TRIAL_STEP)
        elif kind == "nii":
            nifti.frames(cleaned.data, 1)
        for part in dicom.essence(data) if kind == "dcm" else [data]:
            digest.update(part)
    return replace(cleaned, identity=Tag.FILE_ID.derive(pseudonyms.key, digest.digest()))


def frames(data: bytes, wanted: int) -> list[Image.Image]:
    """Up to `wanted` evenly spaced frames or slices, as a viewer shows them."""
    with _reading():
        return list(FORMATS.get(suffix(data), pictures).frames(data, wanted))


def render(data: bytes) -> Image.Image:
    """The middle frame."""
    return frames(data, 1)[0]


def mask(data: bytes, boxes: Sequence[Box]) -> bytes:
    """Blank the boxes in every frame of a cleaned file."""
    with _reading():
        return bytes(FORMATS.get(suffix(data), pictures).mask(data, boxes))


FORMATS = {"dcm": dicom_pixels, "nii": nifti}


def _regular(path: Path) -> Path:
    """Reading a pipe or a device might never end."""
    if not path.is_file():
        raise BadInput("It is not an ordinary file, or is a link to nothing.")
    return path


@contextmanager
def _reading() -> Iterator[None]:
    """Decoders raise every kind of exception on a damaged file, and one file must stop no other."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        cause = " ".join(str(error).partition("Traceback")[0].split())[:300]
        raise BadInput(f"It cannot be read: {cause}", hint="Export it again.") from error
