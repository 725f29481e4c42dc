"""Which DICOM files may identify a patient through their content, and so await a steward."""

import re

from pydicom.uid import UID_dictionary

from coprime_node.intake.cleaned import UNKNOWN_VOLUME, VOLUME_SLICES
from coprime_node.intake.elements import Elements

BY_SOP_CLASS = {
    "Encapsulated": "an encapsulated document",
    "SR Storage": "a structured report",
    "Secondary Capture": "a secondary capture",
    "Ultrasound": "ultrasound",
    "Photographic": "a photograph",
}
BY_MODALITY = {
    "DOC": "an encapsulated document",
    "SR": "a structured report",
    "SC": "a secondary capture",
    **dict.fromkeys(["US", "IVUS"], "ultrasound"),
    **dict.fromkeys(["XC", "ES"], "a photograph"),
}
TOMOGRAPHY = {"CT", "MR", "PT"}
HEAD = re.compile(
    r"(?<![a-z])(head(?! ?first)|brain|skull|crani|cerebr|face|facial|sinus|orbit|jaw|maxill|mandib"
    r"|dental|pituitar|whole ?body|neuro|kopf|sch.{1,2}del|hirn|t[eê]te|cr[aâá]ne|cerveau|cabeza)",
    re.IGNORECASE,
)
DESCRIPTIONS = "StudyDescription", "SeriesDescription", "ProtocolName"


def hold_for(dataset: Elements, frames: int) -> str:
    """Read this before de-identification, which removes the descriptions."""
    modality = dataset.text("Modality").upper()
    kind, *_ = UID_dictionary.get(dataset.text("SOPClassUID"), [""])
    if dataset.text("BurnedInAnnotation").upper().startswith("Y"):
        return "burned-in annotation"
    for words, reason in BY_SOP_CLASS.items():
        if words in kind:
            return reason
    if modality in BY_MODALITY:
        return BY_MODALITY[modality]
    if "SCREEN" in dataset.text("ImageType").upper():
        return BY_MODALITY["SC"]
    if not frames or "ContentSequence" in dataset:
        return "not an image"
    if dataset.text("RecognizableVisualFeatures").upper().startswith("Y"):
        return "recognisable features"
    if modality not in TOMOGRAPHY:
        return ""
    parts = _body_parts(dataset)
    # One slice is held too, since the rest of its series can arrive in another batch.
    if HEAD.search(" ".join([*parts, *map(dataset.text, DESCRIPTIONS)])):
        return "part of a head volume"
    return UNKNOWN_VOLUME if frames >= VOLUME_SLICES and not any(parts) else ""


def _body_parts(dataset: Elements) -> list[str]:
    shared = dataset.items("SharedFunctionalGroupsSequence")
    places = [dataset, *(item for group in shared for item in group.items("FrameAnatomySequence"))]
    regions = [region for place in places for region in place.items("AnatomicRegionSequence")]
    return [dataset.text("BodyPartExamined"), *(region.text("CodeMeaning") for region in regions)]
