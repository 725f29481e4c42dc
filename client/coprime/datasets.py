"""`member.datasets`: archive a folder, get it back, and seal it for studies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from coprime import _arguments, _health
from coprime._arguments import checked, custodians_named
from coprime._catalogue import DEFAULT_FEATURES, Catalogue, Dataset, Reference, by_class
from coprime._export import write_folder
from coprime._health import Health
from coprime._waiting import Advance, custody_lacks, wait
from coprime.model import Model
from coprime_ledger.errors import BadInput, Refused, Unavailable
from coprime_ledger.state import State
from coprime_ledger.terms import Role
from coprime_ml import metrics
from coprime_ml.metrics import Evaluation
from coprime_ml.rows import Examples
from coprime_ml.spec import DEFAULT_SLICES
from coprime_node.archive import adding, draft, files, holding, inbox, manifest, patients
from coprime_node.disk import Location
from coprime_node.intake.batch import cleaned_sources
from coprime_node.intake.folder import Folder, as_folder
from coprime_node.intake.labels import Problem, Split, class_name
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.settings import LOOPBACK, HostPort
from coprime_node.studies import sealing
from coprime_node.studies.examples import Selection, examples

DICOM_PORT = 11112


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
    """The images that a study can use."""
    held: Mapping[str, int]
    """The files that await a steward, by class."""
    unlabelled: int
    unreviewed: int
    """The pictures that a study can use, and that need a release before a grant."""
    seals: tuple[Sealed, ...]


@dataclass(frozen=True)
class Added:
    """What `add` did. The counts are exact, and stay at the hospital."""

    dataset: Dataset
    images: int
    patients: int
    new: int
    held: int
    unlabelled: int
    problems: tuple[Problem, ...]
    erased: int
    """The images that were left out because their patient has been erased."""


@dataclass(frozen=True)
class File:
    """A de-identified file. `patient` is a pseudonym."""

    patient: str
    label: str
    data: bytes = field(repr=False)


class Datasets:
    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance, self._catalogue = node, advance, Catalogue(node)

    def add(
        self, folder: Folder | Location, name: str | None = None, *, progress: Progress = silent
    ) -> Added:
        """De-identify and archive a folder, and return once its holders have stored it.

        Adding to a name again, or with no name from the same folder, makes a new version that has
        the earlier files too. Every member can see the name.
        """
        return self._stored(adding.add(self._node, as_folder(folder), name, progress))

    def label(
        self, dataset: Reference, labels: Location | None = None, *, progress: Progress = silent
    ) -> Added:
        """Archive the images that were pushed to a dataset, and give or correct labels."""
        pushed = isinstance(dataset, str) and dataset in inbox.waiting(self._node)
        name = (
            str(dataset)
            if pushed
            else self._catalogue.name_for_new_version(self._catalogue.own(dataset))
        )
        return self._stored(
            adding.label(self._node, name, Path(labels) if labels else None, progress)
        )

    def listen(
        self,
        name: str,
        *,
        callers: Sequence[str],
        title: str = "COPRIME",
        host: str = LOOPBACK,
        port: int = DICOM_PORT,
        certificate: Location | None = None,
        key: Location | None = None,
        caller_authority: Location | None = None,
    ) -> AbstractContextManager[int]:
        """Take DICOM pushes into a dataset's inbox during a `with` block, which gets the port."""
        from coprime_node.service.listener import Tls, listening

        if isinstance(callers, str) or not callers:
            raise BadInput("Give a list of the AE titles that may call.")
        if bool(certificate) != bool(key) or (caller_authority and not key):
            raise BadInput("TLS needs both a certificate and its key.")
        if self._node.home.settings.role is not Role.HOSPITAL:
            raise Refused("Only a hospital has datasets.")
        authority = Path(caller_authority) if caller_authority else None
        tls = Tls(Path(certificate), Path(key), authority) if certificate and key else None
        # A PACS should not have to wait for the chain, and the last state read is good enough.
        with suppress(Unavailable):
            self._node.sync()
        dataset, _ = draft.named(self._node, name)
        return listening(self._node.home.path, dataset, title, callers, HostPort(host, port), tls)

    def list(
        self,
        *,
        modalities: Sequence[str] = (),
        classes: Sequence[str] = (),
        min_patients: int = 0,
        min_images: int = 0,
    ) -> tuple[Dataset, ...]:
        """The latest version of each dataset that has any of the modalities and all the classes."""
        state, wanted = self._node.sync(), set(map(class_name, classes))
        codes = {code.strip().upper() for code in modalities}
        return tuple(
            found
            for found in map(self._catalogue.describe, map(state.dataset, tuple(state.latest)))
            if (not codes or codes & set(found.modalities))
            and wanted <= found.classes.keys()
            and found.patients >= min_patients
            and sum(found.classes[name] for name in wanted or found.classes) >= min_images
        )

    def describe(
        self,
        dataset: Reference,
        *,
        description: str | None = None,
        modality: str | None = None,
        price: str | None = None,
    ) -> Dataset:
        """Change what the catalogue says. `modality` is for files that do not name their own."""
        own, cost = self._catalogue.own(dataset), _arguments.price(price) if price else None
        if description is not None or modality is not None:
            name = self._catalogue.name_for_new_version(own)
            code = modality and modality.strip().upper()
            with checked():
                self._stored(adding.describe(self._node, name, description, code))
        if cost:
            self._node.ledger.access.set_price(own.id, cost)
        return self.show(own.id.hex())

    def check(self, dataset: Reference, *, progress: Progress = silent) -> Health:
        """Fetch and hash every share. Any member can, since it needs no key."""
        return _health.check(self._node, self._catalogue.find(dataset), progress)

    def repair(
        self, dataset: Reference, *, replace: Sequence[str] = (), progress: Progress = silent
    ) -> Health:
        """Have lost shares rebuilt now. The owner can also replace holders that are gone."""
        latest = self._catalogue.find(self._catalogue.find(dataset).id.hex())
        return _health.repair(self._node, self._advance, latest, set(replace), progress)

    def show(self, dataset: Reference) -> Dataset:
        return self._catalogue.describe(self._catalogue.find(dataset))

    def details(self, dataset: Reference) -> Details:
        node, own = self._node, self._catalogue.own(dataset)
        entries = manifest.read_manifest(node, own).entries
        splits = {entry.patient: entry.split for entry in entries}
        return Details(
            images=len(entries),
            patients=len(splits),
            held_out_patients=Counter(splits.values())["test"],
            classes=by_class(entry for entry in entries if entry.usable),
            held=by_class(entry for entry in entries if entry.hold),
            unlabelled=sum(not entry.label for entry in entries),
            unreviewed=sum(not (entry.cleared or entry.hold) for entry in entries),
            seals=tuple(self._sealed(s) for _, s in sealing.own_seals(node) if s.dataset == own.id),
        )

    def get(self, dataset: Reference, out: Location, *, progress: Progress = silent) -> int:
        """Restore this hospital's files and their labels into a new folder, and count them."""
        return write_folder(Path(out), self._restored(dataset), progress)

    def withdraw(self, dataset: Reference) -> Dataset:
        """Take a dataset out of all studies and grants for good. `get` still works."""
        own = self._catalogue.own(dataset)
        self._node.ledger.datasets.withdraw(own.id)
        return self._catalogue.describe(self._node.sync().dataset(own.id))

    def files(self, dataset: Reference) -> Iterator[File]:
        """Restore this hospital's files from any sufficient set of holders."""
        for entry, data in self._restored(dataset):
            yield File(entry.patient, entry.label, data)

    def preview(self, folder: Folder | Location) -> Iterator[File]:
        """Yield the files that `add` would archive, straight from the folder."""
        names = patients.pseudonyms(self._node)
        for source, cleaned in cleaned_sources(as_folder(folder), names):
            if not isinstance(cleaned, Problem):
                yield File(names.patient(source.patient), source.label, cleaned.data)

    def shares(self, dataset: Reference) -> Iterator[bytes]:
        """Yield what this member holds of a dataset: one share of each segment."""
        return map(
            self._node.store.get, holding.own_shares(self._node, self._catalogue.find(dataset))
        )

    def seal(
        self,
        dataset: Reference,
        *,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str] | None = None,
        slices: int = DEFAULT_SLICES,
        custodians: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> Sealed:
        """Seal the training rows, and return once the custodians have their keys."""
        node, own = self._node, self._catalogue.own(dataset)
        chosen = custodians_named(node.state, custodians)
        seal = sealing.seal(
            node,
            own,
            self._catalogue.selection([own], features, classes, class_map, slices),
            chosen,
            progress,
        )
        wait(node, self._advance, lambda state: custody_lacks(state, seal), seal)
        return self._sealed(dict(sealing.own_seals(node))[seal])

    def examples(
        self,
        dataset: Reference,
        split: Split,
        *,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str] | None = None,
        slices: int = DEFAULT_SLICES,
        progress: Progress = silent,
    ) -> Examples:
        """This hospital's features in plaintext, for training or evaluating at home."""
        if split not in ("train", "test"):
            raise BadInput(f"The split is {split!r}.", hint="Choose train or test.")
        own = self._catalogue.own(dataset)
        return examples(
            self._node,
            own,
            self._catalogue.selection([own], features, classes, class_map, slices),
            split,
            progress,
        )

    def evaluate(
        self,
        dataset: Reference,
        model: Model,
        *,
        class_map: Mapping[str, str] | None = None,
        plots: Location | None = None,
        progress: Progress = silent,
    ) -> Evaluation:
        """Measure a model on the held-out patients, and draw roc.png and confusion.png."""
        own = self._catalogue.own(dataset)
        selection = Selection(
            spec=model.spec, renames=_arguments.renaming(class_map, model.classes)
        )
        labels, patients, found = model._classifier.on_dataset(
            self._node, own, selection, "test", progress
        )
        if not len(labels):
            raise sealing.no_cohort(own, selection, "test")
        evaluation = metrics.evaluate(labels, found, patients)
        if plots:
            from coprime_ml.plots import confusion, roc

            Path(plots).mkdir(parents=True, exist_ok=True)
            roc(model.classes, labels, found).savefig(Path(plots, "roc.png"))
            confusion(model.classes, evaluation).savefig(Path(plots, "confusion.png"))
        return evaluation

    def _stored(self, added: adding.Added) -> Added:
        node, key = self._node, (added.dataset, added.number)

        def pending(state: State) -> str:
            if key not in state.datasets:
                return "The dataset is not on the ledger yet."
            awaited = state.names(state.datasets[key].awaited)
            return awaited and f"The dataset is not stored yet: it needs a receipt from {awaited}."

        wait(node, self._advance, pending, added.dataset)
        # One more pass, in which the owner lets go of the other holders' shares.
        self._advance("", 0)
        described = self._catalogue.describe(node.state.dataset(*key))
        own = self.details(described)
        counts = own.images, own.patients, added.new, sum(own.held.values()), own.unlabelled
        return Added(described, *counts, added.problems, added.erased)

    def _restored(self, dataset: Reference) -> Iterator[tuple[manifest.Entry, bytes]]:
        own = self._catalogue.own(dataset)
        return files.restore(self._node, own, manifest.read_manifest(self._node, own).entries)

    def _sealed(self, seal: sealing.OwnSeal) -> Sealed:
        names = tuple(self._node.state.names([custodian]) for custodian in seal.custodians)
        spec = seal.selection.spec
        return Sealed(seal.number, spec.extractor, spec.classes, names)
