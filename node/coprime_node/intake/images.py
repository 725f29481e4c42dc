"""One way in for DICOM, PNG and JPEG. A file's content says which it is, not its name."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image

from coprime_ledger.errors import BadInput
from coprime_node.intake import dicom, strip
from coprime_node.intake.pseudonyms import Pseudonyms
from coprime_node.intake.render import render_dicom, render_picture

MAX_FILE_BYTES = 2_000_000_000
HEAD_BYTES = 132
TRIAL_STEP = 16


def suffix(data: bytes) -> str:
    if data[128:132] != b"DICM":
        if data.startswith(strip.PNG_SIGNATURE):
            return "png"
        if data.startswith(strip.JPEG_SIGNATURE):
            return "jpg"
    return "dcm"


def patient_of(path: Path) -> str:
    """The Patient ID in a DICOM file. Other files have none."""
    with _reading(), path.open("rb") as file:
        if suffix(file.read(HEAD_BYTES)) != "dcm":
            return ""
        return str(dicom.read(path, header_only=True).get("PatientID") or "").strip()


def deidentify(path: Path, patient: str, pseudonyms: Pseudonyms) -> bytes:
    """Return a file with the identities taken out, having made sure that it still shows."""
    with _reading():
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise BadInput(f"It has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        data = path.read_bytes()
        if suffix(data) == "dcm":
            clean = dicom.deidentify(data, patient, pseudonyms)
            render_dicom(dicom.read(io.BytesIO(clean)), TRIAL_STEP)
            return clean
        picture = _open(data)
        # The smallest size at which a JPEG decodes still reads every byte of it.
        picture.draft(None, (1, 1))
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        render_picture(picture)
        return (strip.strip_png if suffix(data) == "png" else strip.strip_jpeg)(data, orientation)


def render(data: bytes) -> Image.Image:
    with _reading():
        if suffix(data) == "dcm":
            return render_dicom(dicom.read(io.BytesIO(data)))
        return render_picture(_open(data))


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])


@contextmanager
def _reading() -> Iterator[None]:
    """Decoders raise every kind of exception on a damaged file, and one file must stop no other."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"It cannot be read: {' '.join(str(error).split())[:300]}") from error
