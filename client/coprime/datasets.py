"""`member.datasets`: archive a folder, get it back, and seal it for studies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from coprime._arguments import Location, as_folder, custodians_named, feature_spec, matching
from coprime._export import write_folder
from coprime._waiting import Advance, custody_lacks, wait
from coprime_ledger import state as ledger
from coprime_ledger.errors import BadInput, CoprimeError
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
    withdrawn: bool


@dataclass(frozen=True)
class Sealed:
    version: int
    features: str
    classes: tuple[str, ...]
    custodians: tuple[str, ...]
    """Any two of them could read the rows together."""


@dataclass(frozen=True)
class Details:
    """What only a dataset's owner knows."""

    images: int
    patients: int
    held_out_patients: int
    classes: Mapping[str, int]
    seals: tuple[Sealed, ...]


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
        self, folder: Folder | Location, name: str | None = None, *, progress: Progress = silent
    ) -> Added:
        """De-identify and archive a folder, and return once its holders have stored it.

        Adding to a name again, or with no name from the same folder, makes a new version that has
        the earlier files too. Every member can see the name.
        """
        node = self._node
        added = adding.add(node, as_folder(folder), name, progress)
        key = added.dataset, added.number

        def pending(state: ledger.State) -> str:
            if key not in state.datasets:
                return "The dataset is not on the ledger yet."
            awaited = state.names(state.datasets[key].awaited)
            return awaited and f"The dataset is not stored yet: it needs a receipt from {awaited}."

        wait(node, self._advance, pending, added.dataset)
        # One more pass, in which the owner lets go of the other holders' shares.
        self._advance("", 0)
        dataset = node.state.dataset(*key)
        entries = manifest.read_manifest(node, dataset)
        count = len({entry.patient for entry in entries})
        return Added(self._describe(dataset), len(entries), count, added.new, added.problems)

    def list(self) -> tuple[Dataset, ...]:
        """The latest version of every dataset whose card can be reached."""
        state, found = self._node.sync(), []
        for latest in map(state.dataset, state.latest):
            with suppress(CoprimeError):
                found.append(self._describe(latest))
        return tuple(found)

    def show(self, dataset: Reference) -> Dataset:
        return self._describe(self.find(dataset))

    def details(self, dataset: Reference) -> Details:
        node, own = self._node, self.own(dataset)
        entries = manifest.read_manifest(node, own)
        splits = {entry.patient: entry.split for entry in entries}
        return Details(
            images=len(entries),
            patients=len(splits),
            held_out_patients=Counter(splits.values())["test"],
            classes=dict(sorted(Counter(entry.label for entry in entries).items())),
            seals=tuple(self._sealed(s) for _, s in sealing.own_seals(node) if s.dataset == own.id),
        )

    def get(self, dataset: Reference, out: Location, *, progress: Progress = silent) -> int:
        """Restore this hospital's files and their labels into a new folder, and count them."""
        own = self.own(dataset)

        def restored() -> Iterator[tuple[manifest.Entry, bytes]]:
            for file in files.restore(self._node, own, manifest.read_manifest(self._node, own)):
                yield file
                progress(1)

        return write_folder(Path(out), restored())

    def withdraw(self, dataset: Reference) -> Dataset:
        """Take a dataset out of all studies for good. Its archive stays, and `get` still works."""
        own = self.own(dataset)
        self._node.ledger.datasets.withdraw(own.id)
        return self._describe(self._node.sync().dataset(own.id))

    def files(self, dataset: Reference) -> Iterator[File]:
        """Restore this hospital's files from any sufficient set of holders."""
        own = self.own(dataset)
        for entry, data in files.restore(self._node, own, manifest.read_manifest(self._node, own)):
            yield File(entry.patient, entry.label, data)

    def preview(self, folder: Folder | Location) -> Iterator[File]:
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
    ) -> Sealed:
        """Seal the training rows, and return once the custodians have their keys."""
        node, own = self._node, self.own(dataset)
        chosen = custodians_named(node.state, custodians)
        seal = sealing.seal(node, own, self.spec([own], features, classes), chosen, progress)
        wait(node, self._advance, lambda state: custody_lacks(state, seal), seal)
        return self._sealed(dict(sealing.own_seals(node))[seal])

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
        own = self.own(dataset)
        return examples(self._node, own, self.spec([own], features, classes), split, progress)

    def find(self, dataset: Reference) -> ledger.Dataset:
        """The ledger's record of a dataset."""
        state = self._node.sync()
        if isinstance(dataset, Dataset):
            return state.dataset(bytes.fromhex(dataset.id), dataset.version)
        found = [state.dataset(id_) for id_ in matching(state.latest, dataset)] or [
            latest for latest in map(state.dataset, state.latest) if dataset in self._names(latest)
        ]
        found = [candidate for candidate in found if candidate.id not in state.withdrawn] or found
        own = [candidate for candidate in found if candidate.owner == self._node.me]
        if len(own or found) == 1:
            return (own or found)[0]
        if not found:
            raise BadInput(f"There is no dataset {dataset!r}.", hint="See `coprime dataset list`.")
        choices = ", ".join(self._names(candidate)[-1] for candidate in found)
        raise BadInput(f"Several datasets match {dataset!r}.", hint=f"Choose from {choices}.")

    def title(self, dataset: ledger.Dataset) -> str:
        return f"{self._names(dataset)[-1]} (version {dataset.number})"

    def _sealed(self, seal: sealing.OwnSeal) -> Sealed:
        names = tuple(self._node.state.names([custodian]) for custodian in seal.custodians)
        return Sealed(seal.number, seal.spec.extractor, seal.spec.classes, names)

    def _names(self, dataset: ledger.Dataset) -> Sequence[str]:
        try:
            name = manifest.read_card(self._node, dataset).name
        except CoprimeError:
            # One member's unreadable card must not hide everyone else's datasets.
            return [dataset.id.hex()]
        return [name, f"{self._node.state.names([dataset.owner])}/{name}"]

    def own(self, dataset: Reference) -> ledger.Dataset:
        found = self.find(dataset)
        return self._node.own_dataset(found.id, found.number)

    def spec(
        self, datasets: Sequence[ledger.Dataset], features: str, classes: Sequence[str] | None
    ) -> FeatureSpec:
        """With no classes given, it has all that the datasets have, in alphabetical order."""
        return feature_spec(features, classes or self.labels(datasets))

    def labels(self, datasets: Sequence[ledger.Dataset]) -> Sequence[str]:
        cards = (manifest.read_card(self._node, dataset) for dataset in datasets)
        return sorted({label for card in cards for label in card.images})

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
            withdrawn=dataset.id in self._node.state.withdrawn,
        )
