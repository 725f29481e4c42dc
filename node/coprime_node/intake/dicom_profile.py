"""De-identifying a DICOM data set by the PS3.15 Basic Profile, at any depth."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from pydicom.uid import UID_dictionary

from coprime_node.intake.elements import Elements
from coprime_node.intake.profile import EDITION, Action, action_for, private_rule
from coprime_node.intake.pseudonyms import Pseudonyms

# Shorter words match too much that is not a name.
MIN_IDENTIFIER = 4

SHORT_TEXT_VRS = {b"LO", b"SH", b"UC"}
BINARY_VRS = {b"OB", b"OW", b"UN"}
DUMMIES = {
    b"AS": b"000Y",
    b"DA": b"19000101",
    b"DT": b"19000101000000",
    b"TM": b"000000",
    b"PN": b"REMOVED^",
    b"UR": b"urn:removed",
    **dict.fromkeys([b"AE", b"CS", b"LT", b"ST", b"UT", *SHORT_TEXT_VRS], b"REMOVED"),
    **dict.fromkeys(BINARY_VRS, bytes(8)),
}
METHODS = [
    (b"113100", b"Basic Application Confidentiality Profile"),
    (b"113107", b"Retain Longitudinal Temporal Information Modified Dates Option"),
    (b"113111", b"Retain Safe Private Option"),
]
PRIVATE = 0x10000
WORD = re.compile(r"[^\W_]+")


def apply_profile(dataset: Elements, patient: str, pseudonyms: Pseudonyms) -> str:
    """Change a data set in place, leaving its pixels alone. Returns the patient's pseudonym."""
    numbers = patient, dataset.text("PatientID"), dataset.text("AccessionNumber")
    phrases = [*map(_words, numbers), *_words(dataset.text("PatientName")).split()]
    identifiers = {f" {phrase} " for phrase in phrases if len(phrase) >= MIN_IDENTIFIER}
    _Cleaner(pseudonyms, pseudonyms.shift(patient), identifiers).clean(dataset, dummy=False)

    codes = []
    for code, meaning in METHODS[: 3 if pseudonyms.keep_private else 2]:
        codes.append(item := Elements(dataset.encoding))
        item.set(0x00080100, b"SH", code)
        item.set(0x00080102, b"SH", b"DCM")
        item.set(0x00080104, b"LO", meaning)
    pseudonym = pseudonyms.patient(patient)
    dataset.set(0x00100010, b"PN", f"{pseudonym}^".encode())
    dataset.set(0x00100020, b"LO", pseudonym.encode())
    dataset.set(0x00120062, b"CS", b"YES")
    dataset.set(0x00120063, b"LO", f"Coprime, PS3.15 {EDITION} Basic Profile".encode())
    dataset.values[0x00120064] = b"SQ", codes
    dataset.set(0x00280303, b"CS", b"MODIFIED")
    return pseudonym


@dataclass(frozen=True)
class _Cleaner:
    pseudonyms: Pseudonyms
    shift: timedelta
    identifiers: set[str]
    """The patient's own name and numbers, which staff type into any field."""

    def clean(self, dataset: Elements, dummy: bool) -> None:
        """With `dummy`, it is an item of a sequence that keeps its shape and loses its content."""
        allowed, values = self._allowed_private(dataset), dataset.values
        for tag, (written, value) in list(values.items()):
            if tag & PRIVATE:
                if tag not in allowed:
                    del values[tag]
                    continue
                # Without a VR, a sequence shows itself by the item that it starts with.
                nested = written == b"SQ" or value[:4] == b"\xfe\xff\x00\xe0"
                action, vr = Action.KEEP, b"SQ" if nested else b""
            else:
                action, vr = action_for(tag)
                if vr != b"SQ" and written == b"SQ":
                    action = Action.REMOVE

            if action is Action.REMOVE:
                del values[tag]
            elif action is Action.EMPTY:
                values[tag] = vr, b""
            elif vr == b"SQ":
                for item in dataset.items(tag):
                    self.clean(item, dummy or action is Action.DUMMY)
            elif action is Action.SHIFT or (vr == b"UI" and action is not Action.KEEP):
                parts = dataset.text(tag).split("\\")
                changed = [self._uid(p) if vr == b"UI" else self._date(p, vr) for p in parts]
                dataset.set(tag, vr, "\\".join(changed).encode())
            elif (
                action is Action.DUMMY
                or (dummy and (vr in SHORT_TEXT_VRS or vr in BINARY_VRS))
                or (vr in SHORT_TEXT_VRS and self._identifies(dataset.text(tag)))
            ):
                dataset.set(tag, vr, DUMMIES.get(vr, b""))

    def _allowed_private(self, dataset: Elements) -> set[int]:
        allowed = set()
        for group, creator, element in map(private_rule, self.pseudonyms.keep_private):
            for block in range(0x10, 0x100):
                owner, tag = group << 16 | block, group << 16 | block << 8 | element
                if tag in dataset.values and dataset.text(owner) == creator:
                    allowed |= {owner, tag}
        return allowed

    def _identifies(self, text: str) -> bool:
        words = f" {_words(text)} "
        return any(identifier in words for identifier in self.identifiers)

    def _uid(self, uid: str) -> str:
        """UIDs that the standard itself defines identify nobody."""
        return uid if not uid or uid in UID_dictionary else self.pseudonyms.uid(uid)

    def _date(self, value: str, vr: bytes) -> str:
        """The time of day goes, as in every other attribute. Old files write 1997.04.24."""
        try:
            shifted = date.fromisoformat(value.replace(".", "")[:8]) - self.shift
        except (ValueError, OverflowError):
            return value and DUMMIES[vr].decode()
        return shifted.isoformat().replace("-", "") + "000000" * (vr == b"DT")


def _words(text: str) -> str:
    return " ".join(WORD.findall(text.casefold()))
