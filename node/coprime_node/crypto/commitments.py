"""An approval's commitment: to who gave it, and to its cohort, so that one patient's place in it
can be shown without showing any other's."""

from collections.abc import Iterable
from functools import reduce

from pydantic import Field

from coprime_node.crypto.tags import Tag
from coprime_node.records import Bytes32, Record


class Approver(Record):
    steward: str = Field(min_length=1, max_length=200)
    ethics: str = Field(max_length=200)
    time: int
    salt: Bytes32

    def commit(self, cohort: bytes) -> bytes:
        return Tag.SIGNOFF.hash(self.salt, self.steward, self.ethics, self.time, cohort)


class Membership(Record):
    """A patient's salt, and the Merkle path from their leaf."""

    salt: Bytes32
    path: tuple[Bytes32, ...] = Field(max_length=32)

    def cohort(self, patient: str) -> bytes:
        return reduce(_parent, self.path, Tag.COHORT_LEAF.hash(self.salt, patient))


def membership(seed: bytes, patients: Iterable[str], patient: str) -> Membership:
    def salt(of: str) -> bytes:
        return Tag.COHORT_SALT.hash(seed, of)

    level = sorted(Tag.COHORT_LEAF.hash(salt(each), each) for each in patients)
    at, path = level.index(Tag.COHORT_LEAF.hash(salt(patient), patient)), []
    while len(level) > 1:
        # A node with no sibling moves up as it is.
        path += level[at ^ 1 : (at ^ 1) + 1]
        level = [reduce(_parent, level[n : n + 2]) for n in range(0, len(level), 2)]
        at //= 2
    return Membership(salt=salt(patient), path=tuple(path))


def _parent(one: bytes, other: bytes) -> bytes:
    return Tag.COHORT_NODE.hash(*sorted((one, other)))
