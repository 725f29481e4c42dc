"""Finding a dataset from what a user typed, and describing it from its public card."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from coprime._arguments import feature_spec, renaming
from coprime._ids import matching
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.terms import Price, short
from coprime_node.archive.manifest import CatalogueCard, Entry, read_card
from coprime_node.node import Node
from coprime_node.studies.examples import Selection

DEFAULT_FEATURES = "resnet18"
UNREACHABLE = CatalogueCard(name="(its card cannot be read)", patients=0, images={})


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
    description: str
    modalities: tuple[str, ...]
    megabytes: int
    grantable: int
    """The files that need no review before a grant."""
    price: str
    threshold: int
    holders: tuple[str, ...]
    stored: bool
    """Whether every holder's receipt is on the ledger."""
    withdrawn: bool


Reference = Dataset | str
"""A dataset, its id, its name, or `owner/name`. Text means the latest version."""


class Catalogue:
    def __init__(self, node: Node) -> None:
        self._node = node

    def find(self, dataset: Reference) -> ledger.Dataset:
        state = self._node.sync()
        if isinstance(dataset, Dataset):
            return state.dataset(bytes.fromhex(dataset.id), dataset.version)
        found = [state.dataset(id_) for id_ in matching(state.latest, dataset)] or self._named(
            dataset
        )
        match [candidate for candidate in found if candidate.id not in state.withdrawn] or found:
            case [only]:
                return only
            case []:
                raise BadInput(
                    f"There is no dataset {dataset!r}.", hint="See `coprime dataset list`."
                )
            case several:
                choices = ", ".join(map(self.full_name, several))
                raise BadInput(
                    f"Several datasets match {dataset!r}.", hint=f"Choose from {choices}."
                )

    def own(self, dataset: Reference) -> ledger.Dataset:
        node, found = self._node, self.find(dataset)
        if found.owner != node.me:
            owner = node.state.names([found.owner])
            raise Refused(f"Dataset {short(found.id)} belongs to {owner}, not to {node.name}.")
        return found

    def describe(self, dataset: ledger.Dataset) -> Dataset:
        card, state = self._card(dataset), self._node.state
        return Dataset(
            id=dataset.id.hex(),
            version=dataset.number,
            owner=state.members[dataset.owner].name,
            name=card.name,
            patients=card.patients,
            classes=card.images,
            description=card.description,
            modalities=card.modalities,
            megabytes=card.megabytes,
            grantable=card.grantable,
            price=str(state.prices.get(dataset.id, Price())),
            threshold=dataset.version.threshold,
            holders=tuple(state.members[holder].name for holder in dataset.version.holders),
            stored=not dataset.awaited,
            withdrawn=dataset.id in state.withdrawn,
        )

    def title(self, dataset: ledger.Dataset) -> str:
        return f"{self.full_name(dataset)} (version {dataset.number})"

    def name_for_new_version(self, dataset: ledger.Dataset) -> str:
        if dataset.id in self._node.state.withdrawn:
            raise Refused("The dataset has been withdrawn, so it gets no new version.")
        return read_card(self._node, dataset).name

    def labels(self, datasets: Sequence[ledger.Dataset]) -> list[str]:
        cards = (read_card(self._node, dataset) for dataset in datasets)
        return sorted({label for card in cards for label in card.images})

    def selection(
        self,
        datasets: Sequence[ledger.Dataset],
        features: str,
        classes: Sequence[str] | None,
        class_map: Mapping[str, str] | None,
        slices: int,
    ) -> Selection:
        """With no classes given, it has all that the datasets have, in alphabetical order."""
        renames = renaming(class_map, None)
        classes = classes or sorted({renames.get(label, label) for label in self.labels(datasets)})
        spec = feature_spec(features, classes, slices)
        return Selection(spec=spec, renames=renaming(class_map, spec.classes))

    def _named(self, typed: str) -> list[ledger.Dataset]:
        """The named owner's first, then this member's, so that few cards have to be fetched."""
        node, state = self._node, self._node.state
        owner, _, name = typed.partition("/")
        latest = list(map(state.dataset, state.latest))
        theirs = [d for d in latest if state.members[d.owner].name == owner]
        searches = (
            (theirs, name),
            ([d for d in latest if d.owner == node.me], typed),
            (latest, typed),
        )
        for candidates, wanted in searches:
            if found := [d for d in candidates if self._card(d).name == wanted]:
                return found
        # If this member's own store is what failed, that is the thing to say.
        node.store.has(bytes(32))
        return []

    def full_name(self, dataset: ledger.Dataset) -> str:
        return f"{self._node.state.names([dataset.owner])}/{self._card(dataset).name}"

    def _card(self, dataset: ledger.Dataset) -> CatalogueCard:
        try:
            return read_card(self._node, dataset)
        except CoprimeError:
            # One member's unreadable card must not hide everyone else's datasets.
            return UNREACHABLE


def by_class(entries: Iterable[Entry]) -> dict[str, int]:
    return dict(sorted(Counter(entry.label or "(no label)" for entry in entries).items()))
