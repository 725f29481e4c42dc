"""What happens to each DICOM attribute: PS3.15 Table E.1-1, and what that table leaves open."""

from enum import Enum, auto
from functools import cache

from dicomanonymizer.dicom_anonymization_databases import dicomfields_2026c as table
from pydicom.datadict import dictionary_has_tag, dictionary_VR, keyword_for_tag

EDITION = "2026c"


class Action(Enum):
    REMOVE = auto()
    EMPTY = auto()
    DUMMY = auto()
    NEW_UID = auto()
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

# Names, dates, addresses and free text can identify a patient whether the table lists them or not.
TELLING_VRS = {"AE", "AS", "DA", "DT", "LT", "PN", "ST", "TM", "UR", "UT"}

FIRST_DATASET_GROUP = 0x0008


@cache
def action_for(tag: int) -> Action:
    group = tag >> 16
    if group % 2 or group < FIRST_DATASET_GROUP or not dictionary_has_tag(tag):
        return Action.REMOVE
    if tag in BASIC_PROFILE:
        return BASIC_PROFILE[tag]
    if dictionary_VR(tag) == "UI" and "ClassUID" not in keyword_for_tag(tag):
        return Action.NEW_UID
    return Action.DUMMY if dictionary_VR(tag) in TELLING_VRS else Action.KEEP
