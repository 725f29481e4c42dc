"""`member.review`: a steward looks at files, and releases, masks or drops them."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coprime import _sheet
from coprime._arguments import signoff
from coprime._catalogue import Catalogue, Reference
from coprime._ids import one_of
from coprime.datasets import Added
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput
from coprime_ledger.terms import moment, short
from coprime_node.archive import adding, reviewing
from coprime_node.archive.files import restore
from coprime_node.archive.manifest import Entry, Review, read_manifest
from coprime_node.disk import Location
from coprime_node.intake.cleaned import Box
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent

UNFLAGGED = "its format cannot say whether it has burned-in text"


@dataclass(frozen=True)
class Waiting:
    id: str
    label: str
    held: bool
    """A held file enters no study. Any other here needs a release only before a grant."""
    reason: str
    device: str
    device_id: str


@dataclass(frozen=True)
class Decision:
    action: str
    files: tuple[str, ...]
    boxes: tuple[Box, ...]
    steward: str
    time: str


class Reviewer:
    """`files` and `devices` choose files by the ids that `list` gives. `every` takes them all."""

    def __init__(self, node: Node, stored: Callable[[adding.Added], Added]) -> None:
        self._node, self._stored, self._catalogue = node, stored, Catalogue(node)

    def list(
        self, dataset: Reference, *, files: Sequence[str] = (), devices: Sequence[str] = ()
    ) -> tuple[Waiting, ...]:
        """The files that await a steward, the held ones first."""
        return tuple(
            Waiting(short(e.source), e.label, bool(e.hold), _reason(e), e.device, _device_id(e))
            for e in self._chosen(self._catalogue.own(dataset), files, devices)
        )

    def sheet(
        self,
        dataset: Reference,
        path: Location,
        *,
        files: Sequence[str] = (),
        devices: Sequence[str] = (),
        page: int = 1,
    ) -> int:
        """Draw one page of a contact sheet, and return the number of pages. It shows patients."""
        own = self._catalogue.own(dataset)
        chosen = self._chosen(own, files, devices)
        pages = -(-len(chosen) // _sheet.PER_PAGE)
        if not 1 <= page <= pages:
            raise BadInput(f"There is no page {page}: the sheet has {pages}.")
        shown = chosen[(page - 1) * _sheet.PER_PAGE : page * _sheet.PER_PAGE]
        tiles = {
            entry.source: _sheet.tile(
                data, f"{short(entry.source)}  {_device_id(entry)}", len(shown)
            )
            for entry, data in restore(self._node, own, shown)
        }
        _sheet.save(Path(path), [tiles[entry.source] for entry in shown])
        return pages

    def decide(
        self,
        dataset: Reference,
        action: Literal["release", "mask", "drop"],
        *,
        files: Sequence[str] = (),
        devices: Sequence[str] = (),
        every: bool = False,
        boxes: Sequence[tuple[int, int, int, int]] = (),
        steward: str | None = None,
        progress: Progress = silent,
    ) -> Added:
        """Record a decision in a new version. A mask's boxes are (x, y, width, height)."""
        if action not in ("release", "mask", "drop") or (action == "mask") != bool(boxes):
            raise BadInput("Choose release, drop, or mask with one or more boxes.")
        if every == bool(files or devices):
            raise BadInput("Choose some files or devices, or else every file that is waiting.")
        own = self._catalogue.own(dataset)
        if not (chosen := self._chosen(own, files, devices)):
            raise BadInput("No file is waiting for a review.")
        review = Review(
            action,
            tuple(entry.source for entry in chosen),
            tuple(Box(*box) for box in boxes),
            signoff(steward, "").approver.steward,
            int(time.time()),
        )
        name = self._catalogue.name_for_new_version(own)
        return self._stored(reviewing.decide(self._node, name, review, progress))

    def record(self, dataset: Reference) -> tuple[Decision, ...]:
        """The decisions so far. They are in the manifest, whose CID is on the ledger."""
        return tuple(
            Decision(
                review.action,
                tuple(short(source) for source in review.sources),
                review.boxes,
                review.steward,
                moment(review.time),
            )
            for review in read_manifest(self._node, self._catalogue.own(dataset)).reviews
        )

    def _chosen(
        self, dataset: ledger.Dataset, files: Sequence[str], devices: Sequence[str]
    ) -> Sequence[Entry]:
        """A file that is named can be any file. A device stands for its files that are waiting."""
        entries = {entry.source: entry for entry in read_manifest(self._node, dataset).entries}
        chosen = {id_: entries[id_] for id_ in (one_of(entries, typed, "file") for typed in files)}
        waiting = [entry for entry in entries.values() if not entry.cleared]
        for device in map(str.lower, devices):
            if not (made := [e for e in waiting if device in (_device_id(e), e.device.lower())]):
                raise BadInput(f"No waiting file is from the device {device!r}.")
            chosen |= {entry.source: entry for entry in made}
        found = chosen.values() if files or devices else waiting
        return sorted(found, key=lambda entry: (not entry.hold, entry.device, entry.extent))


def _reason(entry: Entry) -> str:
    return entry.hold or ("" if entry.cleared else UNFLAGGED)


def _device_id(entry: Entry) -> str:
    return hashlib.sha256(entry.device.encode()).hexdigest()[:6]
