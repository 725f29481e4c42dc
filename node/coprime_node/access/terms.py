"""What the two sides of a grant send each other."""

from typing import Annotated, NamedTuple

from pydantic import Field

from coprime_ledger.errors import Refused
from coprime_ledger.state import State
from coprime_ledger.subjects import Grant, Release
from coprime_ledger.terms import moment, short
from coprime_ml.spec import MAX_CLASS_NAME, MAX_CLASSES
from coprime_node.archive.manifest import MAX_FILES
from coprime_node.archive.segments import Extent
from coprime_node.crypto.tags import Tag
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record

MAX_REASON = 2000

Label = Annotated[str, Field(max_length=MAX_CLASS_NAME)]


class Wish(Record):
    """The document that a request points to."""

    reason: str = Field(default="", max_length=MAX_REASON)
    classes: tuple[Label, ...] = Field(default=(), max_length=MAX_CLASSES)
    """None means every file."""
    patients: int | None = Field(default=None, gt=0)


class Released(NamedTuple):
    file: Bytes32
    patient: Annotated[str, Field(pattern="^[A-Z2-7]{24}$")]
    label: Label
    split: Split
    extent: Extent
    key: Bytes32
    """It opens this one file."""

    @property
    def hold(self) -> str:
        return ""


class Keys(Record):
    files: tuple[Released, ...] = Field(max_length=MAX_FILES)


def read_wish(node: Node, grant: Grant) -> Wish:
    return node.documents.get(grant.document, Wish, f"The document of request {short(grant.id)}")


def release_context(grant: Grant, number: int) -> bytes:
    return Tag.RELEASE.context(grant.id, grant.dataset, grant.grantee, number)


def require_in_force(grant: Grant, now: float) -> None:
    if (status := grant.status(now)) != "granted":
        why = {
            "requested": "has not been granted",
            "expired": f"expired at {moment(grant.expiry)}",
            "cancelled": f"was cancelled by {grant.cause}",
        }
        raise Refused(f"Request {short(grant.id)} {why.get(status, f'was {status}')}.")


def is_spent(state: State, grant: Grant, release: Release, now: float) -> bool:
    """Whether its envelope and its one-time key should no longer exist."""
    return (
        release.confirmed
        or release is not grant.releases[-1]
        or grant.status(now) != "granted"
        or (bool(release.envelope) and state.is_retired(grant.dataset, release.version))
    )
