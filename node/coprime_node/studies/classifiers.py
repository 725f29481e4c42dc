"""A trained head or network: as it is stored, and as it is run on pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from coprime_ledger.errors import BadInput, Refused, Unavailable
from coprime_ledger.subjects import Dataset
from coprime_ml.discriminant import Discriminant
from coprime_ml.features import project
from coprime_ml.networks import images
from coprime_ml.networks.architectures import BUILT_IN
from coprime_ml.networks.images import Images
from coprime_ml.networks.recipe import Recipe
from coprime_ml.rounds import Arrays
from coprime_ml.spec import FeatureSpec, extractor
from coprime_node.archive.files import restore
from coprime_node.archive.manifest import Entry, read_manifest
from coprime_node.home import SETTINGS
from coprime_node.node import Node
from coprime_node.parallel import Progress, in_threads
from coprime_node.settings import Settings
from coprime_node.studies.examples import Selection, Side, examples, labelled, prepare, shown
from coprime_node.studies.weights import pretrained

if TYPE_CHECKING:
    from coprime_ml.networks.network import Network

Indices = NDArray[np.intp]
Probabilities = NDArray[np.float64]


@contextmanager
def refusing() -> Iterator[None]:
    """The array code refuses with the standard library's errors."""
    try:
        yield
    except ValueError as error:
        raise BadInput(str(error)) from None
    except OverflowError as error:
        raise Refused(str(error)) from None


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("timm")):
        raise Unavailable(
            "A whole network needs PyTorch, which is not installed.",
            hint="In Coprime's folder, run: pip install '.[torch]'",
        )


def require_allowed(node: Node, recipe: Recipe) -> None:
    # Read afresh, so that an operator's change reaches a daemon that is running.
    allowed = Settings.load(node.home.path / SETTINGS).architectures
    if recipe.architecture not in (BUILT_IN if allowed is None else allowed):
        raise Refused(
            f"{node.name} does not allow the architecture {recipe.architecture}.",
            hint="Its operator can list it under `architectures` in node.json.",
        )
    require_torch()
    with refusing():
        recipe.installed()


@dataclass(frozen=True, eq=False)
class Classifier:
    """A network takes only the classes and the slices from `spec`."""

    spec: FeatureSpec
    recipe: Recipe | None
    arrays: Arrays

    def __post_init__(self) -> None:
        classes, found = len(self.spec.classes), {n: a.shape for n, a in self.arrays.items()}
        if self.recipe:
            fits = self.recipe.classes == self.spec.classes
        else:
            fits = found == {"weights": (classes, self.spec.dimension), "bias": (classes,)}
        if not fits:
            raise BadInput("The model's weights do not fit its features and classes.")

    @cached_property
    def network(self) -> "Network":
        require_torch()
        from coprime_ml.networks.network import Network

        assert self.recipe
        with refusing():
            return Network(self.recipe, self.arrays, pretrained)

    @property
    def head(self) -> Discriminant:
        return Discriminant(self.arrays["weights"], self.arrays["bias"])

    def load(self) -> None:
        """Get ready, before threads all try to."""
        _ = self.network if self.recipe else prepare(extractor(self.spec.extractor))

    def prepare(self, picture: Image) -> NDArray[Any]:
        """The part of the work that threads can share."""
        if self.recipe:
            return images.prepare(self.recipe, picture)
        return project(self.spec, prepare(extractor(self.spec.extractor))(picture))

    def probabilities(self, prepared: NDArray[Any]) -> Probabilities:
        return (self.network if self.recipe else self.head).probabilities(prepared)

    def on_dataset(
        self, node: Node, dataset: Dataset, selection: Selection, side: Side, progress: Progress
    ) -> tuple[Indices, Indices, Probabilities]:
        """Each image's class, patient and probabilities, in the order of the manifest."""
        if self.recipe:
            found = pictures(node, dataset, selection, side, self.recipe, progress)
            return found.labels, found.patients, self.probabilities(found.pixels)
        spec = self.spec.model_copy(update={"slices": selection.spec.slices})
        own = examples(node, dataset, selection.model_copy(update={"spec": spec}), side, progress)
        return own.labels, own.patients, self.probabilities(own.features)


def pictures(
    node: Node,
    dataset: Dataset,
    selection: Selection,
    side: Side,
    recipe: Recipe,
    progress: Progress,
) -> Images:
    """A cohort's images as a network takes them. They are kept in memory alone."""
    entries, spec = selection.cohort(read_manifest(node, dataset).entries, side), selection.spec
    counts = [min(entry.frames, spec.slices) for entry in entries]
    starts = dict(zip((entry.file for entry in entries), np.cumsum([0, *counts]), strict=False))
    pixels = np.empty((sum(counts), *images.shape(recipe)), np.uint8)

    def fill(restored: tuple[Entry, bytes]) -> None:
        for at, picture in enumerate(shown(*restored, spec.slices), starts[restored[0].file]):
            pixels[at] = images.prepare(recipe, picture)

    for _ in in_threads(fill, restore(node, dataset, entries)):
        progress(1)
    return Images(pixels, *labelled(spec, entries, counts))
