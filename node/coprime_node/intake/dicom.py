"""De-identifying a DICOM file by the PS3.15 Basic Profile, at any depth. Pixels are not touched."""

import hashlib
import io
import re
from collections.abc import Callable
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.dataset import FileMetaDataset
from pydicom.multival import MultiValue
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from coprime_ledger.errors import BadInput
from coprime_node.intake.profile import EDITION, Action, action_for
from coprime_node.intake.pseudonyms import Pseudonyms

MAX_NESTING = 32
# Shorter words match too much that is not a name.
MIN_IDENTIFIER = 4

SHORT_TEXT_VRS = {"LO", "SH", "UC"}
BINARY_VRS = {"OB", "OW", "UN"}
DUMMIES: dict[str, object] = {
    "AS": "000Y",
    "DA": "19000101",
    "DT": "19000101000000",
    "TM": "000000",
    "PN": "REMOVED^",
    "UR": "urn:removed",
    **dict.fromkeys(["AE", "CS", "LT", "ST", "UT", *SHORT_TEXT_VRS], "REMOVED"),
    **dict.fromkeys(BINARY_VRS, bytes(8)),
}
SYNTAXES = {
    (True, True): ImplicitVRLittleEndian,
    (False, True): ExplicitVRLittleEndian,
    (False, False): ExplicitVRBigEndian,
}


def read(source: Path | io.BytesIO, *, header_only: bool = False) -> Dataset:
    """Read a DICOM file, with or without its preamble."""
    dataset = dcmread(source, force=True, stop_before_pixels=header_only)
    if "SOPClassUID" not in dataset:
        raise BadInput("It is not a DICOM, PNG or JPEG image.")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = SYNTAXES[bool(implicit), bool(little)]
    return dataset


def deidentify(data: bytes, patient: str, pseudonyms: Pseudonyms) -> bytes:
    dataset = read(io.BytesIO(data))
    _clean(dataset, pseudonyms, _identifiers(dataset, patient), depth=0, dummy=False)

    dataset.PatientID = pseudonyms.patient(patient)
    dataset.PatientName = f"{dataset.PatientID}^"
    dataset.PatientIdentityRemoved = "YES"
    dataset.LongitudinalTemporalInformationModified = "REMOVED"
    dataset.DeidentificationMethod = f"Coprime, PS3.15 {EDITION} Basic Profile"
    method = Dataset()
    method.CodeValue, method.CodingSchemeDesignator = "113100", "DCM"
    method.CodeMeaning = "Basic Application Confidentiality Profile"
    dataset.DeidentificationMethodCodeSequence = [method]
    if not dataset.get("SOPInstanceUID"):
        dataset.SOPInstanceUID = pseudonyms.uid(hashlib.sha256(data).hexdigest())

    syntax = dataset.file_meta.TransferSyntaxUID
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    output = io.BytesIO()
    dataset.save_as(output, enforce_file_format=True)
    return output.getvalue()


def _identifiers(dataset: Dataset, patient: str) -> re.Pattern[str]:
    """Match the patient's own name and numbers, which staff type into any field."""
    known = [patient, *(dataset.get(name, "") for name in ("PatientID", "AccessionNumber"))]
    words = [*map(str, known), *re.split(r"[\s^=,]+", str(dataset.get("PatientName", "")))]
    choices = "|".join(re.escape(word) for word in words if len(word) >= MIN_IDENTIFIER)
    return re.compile(rf"(?<![^\W_])(?:{choices or '(?!)'})(?![^\W_])", re.IGNORECASE)


def _clean(
    dataset: Dataset, pseudonyms: Pseudonyms, identifiers: re.Pattern[str], depth: int, dummy: bool
) -> None:
    """With `dummy`, the items belong to a sequence that keeps its shape and loses its content."""
    if depth > MAX_NESTING:
        raise BadInput(f"Its sequences are nested more than {MAX_NESTING} deep.")
    for tag in list(dataset.keys()):
        action = action_for(tag)
        if action is Action.REMOVE:
            del dataset[tag]
            continue
        vr = dictionary_VR(tag)
        if action is Action.EMPTY:
            dataset[tag] = DataElement(tag, vr, None)
        elif vr == "SQ":
            for item in dataset[tag].value:
                _clean(item, pseudonyms, identifiers, depth + 1, dummy or action is Action.DUMMY)
        elif vr == "UI":
            if action is not Action.KEEP:
                dataset[tag] = DataElement(tag, vr, _each(dataset[tag], _uid_map(pseudonyms)))
        elif (
            action is Action.DUMMY
            or (dummy and vr in SHORT_TEXT_VRS | BINARY_VRS)
            or (vr in SHORT_TEXT_VRS and identifiers.search(str(dataset[tag].value)))
        ):
            dataset[tag] = DataElement(tag, vr, DUMMIES.get(vr))


def _uid_map(pseudonyms: Pseudonyms) -> Callable[[str], str]:
    """UIDs that the standard itself defines identify nobody."""
    return lambda uid: uid if not uid or UID(uid).keyword else pseudonyms.uid(uid)


def _each(element: DataElement, change: Callable[[str], str]) -> list[str]:
    values = element.value if isinstance(element.value, MultiValue) else [element.value or ""]
    return [change(str(value)) for value in values]
