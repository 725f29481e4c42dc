"""`member.datasets`: archive a folder, get it back, and seal it for studies."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from coprime._arguments import as_folder, custodians_named, feature_spec, matching
from coprime._waiting import Advance, wait
from coprime_ledger import state as ledger
from coprime_ledger.errors import BadInput, CoprimeError
from coprime_ledger.terms import short
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec
from coprime_node.archive import adding, files, holding, manifest, patients
from coprime_node.intake.folder import Folder, Problem
from coprime_node.intake.labels import Split
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import sealing
from coprime_node.studies.examples import examples

DEFAULT_FEATURES = "resnet18"


@dataclass(frozen=True)
class Dataset:
    """One version of a dataset, as every member sees it. Counts are rounded to tens."""

    id: str
    version: int
    owner: str
    name: str
    patients: int
    classes: Mapping[str, int]
    """Images in each class."""
    threshold: int
    holders: tuple[str, ...]
    stored: bool
    """Whether every holder's receipt is on the ledger."""


@dataclass(frozen=True)
class Added:
    """What `add` did. The counts are exact, and stay at the hospital."""

    dataset: Dataset
    images: int
    patients: int
    new: int
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class File:
    """A de-identified file. `patient` is a pseudonym."""

    patient: str
    label: str
    data: bytes = field(repr=False)


Reference = Dataset | str
"""A dataset, its id, its name, or `owner/name`. Text means the latest version."""


class Datasets:
    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance = node, advance

    def add(
        self, folder: Folder | str | os.PathLike[str], name: str, *, progress: Progress = silent
    ) -> Added:
        """De-identify and archive a folder, and return once its holders have stored it.

        Adding to a name again makes a new version, which has the earlier files too.
        """
        node = self._node
        added = adding.add(node, as_folder(folder), name, progress)
        key = added.dataset, added.number

        def pending(state: ledger.State) -> str:
            if key not in state.datasets:
                return f"Dataset {name} is not on the ledger yet."
            awaited = state.names(state.datasets[key].awaited)
            return (
                awaited and f"Dataset {name} is not stored yet: it needs a receipt from {awaited}."
            )

        wait(node, self._advance, pending, [added.dataset])
        # One more pass, in which the owner lets go of the other holders' shares.
        self._advance()
        dataset = node.state.dataset(*key)
        entries = manifest.read_manifest(node, dataset)
        count = len({entry.patient for entry in entries})
        return Added(self._describe(dataset), len(entries), count, added.new, added.problems)

    def show(self, dataset: Reference) -> Dataset:
        return self._describe(self.find(dataset))

    def files(self, dataset: Reference) -> Iterator[File]:
        """Restore this hospital's files from any sufficient set of holders."""
        own = self._own(dataset)
        for entry, data in files.restore(self._node, own, manifest.read_manifest(self._node, own)):
            yield File(entry.patient, entry.label, data)

    def preview(self, folder: Folder | str | os.PathLike[str]) -> Iterator[File]:
        """Yield the files that `add` would archive, straight from the folder."""
        names = patients.pseudonyms(self._node)
        for source, data in adding.deidentified(self._node, as_folder(folder)):
            if isinstance(data, bytes):
                yield File(names.patient(source.patient), source.label, data)

    def shares(self, dataset: Reference) -> Iterator[bytes]:
        """Yield what this member holds of a dataset: one share of each segment."""
        return map(self._node.store.get, holding.own_shares(self._node, self.find(dataset)))

    def seal(
        self,
        dataset: Reference,
        *,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        custodians: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> tuple[str, ...]:
        """Seal the training rows. Returns the custodians: any two could read them together."""
        node, own = self._node, self._own(dataset)
        chosen = custodians_named(node.state, custodians)
        seal = sealing.seal(node, own, self._spec(own, features, classes), chosen, progress)

        def pending(state: ledger.State) -> str:
            awaited = state.names(state.seals[seal].awaited if seal in state.seals else [node.me])
            return awaited and f"The custody of seal {short(seal)} needs a step from {awaited}."

        wait(node, self._advance, pending, [seal])
        return tuple(node.state.members[custodian].name for custodian in chosen)

    def examples(
        self,
        dataset: Reference,
        split: Split,
        *,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> Examples:
        """This hospital's features in plaintext, for training or evaluating at home."""
        if split not in ("train", "test"):
            raise BadInput(f"The split is {split!r}.", hint="Choose train or test.")
        own = self._own(dataset)
        return examples(self._node, own, self._spec(own, features, classes), split, progress)

    def find(self, dataset: Reference) -> ledger.Dataset:
        """The ledger's record of a dataset."""
        state = self._node.sync()
        if isinstance(dataset, Dataset):
            return state.dataset(bytes.fromhex(dataset.id), dataset.version)
        found = [state.dataset(id_) for id_ in matching(state.latest, dataset)] or [
            latest for latest in map(state.dataset, state.latest) if dataset in self._names(latest)
        ]
        own = [candidate for candidate in found if candidate.owner == self._node.me]
        if len(own or found) == 1:
            return (own or found)[0]
        if not found:
            raise BadInput(f"There is no dataset {dataset!r}.")
        choices = ", ".join(self._names(candidate)[-1] for candidate in found)
        raise BadInput(f"Several datasets match {dataset!r}.", hint=f"Choose from {choices}.")

    def _names(self, dataset: ledger.Dataset) -> list[str]:
        try:
            name = manifest.read_card(self._node, dataset).name
        except CoprimeError:
            # One member's unreadable card must not hide everyone else's datasets.
            return [dataset.id.hex()]
        return [name, f"{self._node.state.names([dataset.owner])}/{name}"]

    def _own(self, dataset: Reference) -> ledger.Dataset:
        found = self.find(dataset)
        return self._node.own_dataset(found.id, found.number)

    def _spec(
        self, dataset: ledger.Dataset, features: str, classes: Sequence[str] | None
    ) -> FeatureSpec:
        return feature_spec(features, classes or manifest.read_card(self._node, dataset).images)

    def _describe(self, dataset: ledger.Dataset) -> Dataset:
        card, members = manifest.read_card(self._node, dataset), self._node.state.members
        return Dataset(
            id=dataset.id.hex(),
            version=dataset.number,
            owner=members[dataset.owner].name,
            name=card.name,
            patients=card.patients,
            classes=card.images,
            threshold=dataset.version.threshold,
            holders=tuple(members[holder].name for holder in dataset.version.holders),
            stored=not dataset.awaited,
        )
