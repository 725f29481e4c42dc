"""What happens to each DICOM attribute: PS3.15 Table E.1-1, and what that table leaves open."""

import re
from enum import Enum, auto
from functools import cache, lru_cache

from dicomanonymizer.dicom_anonymization_databases import dicomfields_2026c as table
from pydicom.datadict import DicomDictionary

EDITION = "2026c"


class Action(Enum):
    REMOVE = auto()
    EMPTY = auto()
    DUMMY = auto()
    NEW_UID = auto()
    SHIFT = auto()
    KEEP = auto()


# Where the standard offers a choice, this takes the action that is valid in every kind of object.
BASIC_PROFILE = {
    tag[0] << 16 | tag[1]: action
    for action, tags in {
        Action.REMOVE: table.X_TAGS,
        Action.EMPTY: table.Z_TAGS + table.X_Z_TAGS,
        Action.DUMMY: table.D_TAGS + table.Z_D_TAGS + table.X_D_TAGS + table.X_Z_D_TAGS,
        Action.NEW_UID: table.U_TAGS,
        Action.KEEP: table.X_Z_U_STAR_TAGS,
    }.items()
    for tag in tags
    # Longer entries are the curve and overlay groups. Those are not in the dictionary by number,
    # so they go whole.
    if len(tag) == 2
}

# The dates of the patient's own care are shifted. Others, such as a calibration's or a code
# table's, can be looked up, and would give the shift away.
CARE_DATE = re.compile(
    "Study|Series|Acquisition|Content|InstanceCreation|Frame|Procedure|Admitting|Observation"
    "|Treatment|Radiopharmaceutical|Decay"
)

# Names, dates, addresses and free text can identify a patient whether the table lists them or not.
TELLING_VRS = set(b"AE AS DA DT LT PN ST TM UR UT".split())

# Before these come commands and directories, and after them signatures and padding.
FIRST_GROUP, LAST_GROUP = 0x0008, 0x7FE0

PRIVATE_RULE = re.compile(r"([0-9A-Fa-f]{3}[13579BDFbdf]),(.{1,64}),([0-9A-Fa-f]{2})")


@lru_cache(maxsize=1 << 14)
def action_for(tag: int) -> tuple[Action, bytes]:
    """The action for a public attribute, and its VR."""
    if not FIRST_GROUP <= tag >> 16 <= LAST_GROUP or tag not in DicomDictionary:
        return Action.REMOVE, b""
    written, *_, keyword = DicomDictionary[tag]
    vr = written[-2:].encode()
    if vr in (b"DA", b"DT") and CARE_DATE.search(keyword):
        return Action.SHIFT, vr
    if tag in BASIC_PROFILE:
        return BASIC_PROFILE[tag], vr
    if vr == b"UI" and "ClassUID" not in keyword:
        return Action.NEW_UID, vr
    return Action.DUMMY if vr in TELLING_VRS else Action.KEEP, vr


@cache
def private_rule(text: str) -> tuple[int, str, int]:
    if not (found := PRIVATE_RULE.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not an odd group, a creator and an element, like 0043,GEMS_PARM_01,39."
        )
    return int(found[1], 16), found[2].strip(), int(found[3], 16)
