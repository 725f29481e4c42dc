"""A trained classifier: using it, saving it and exporting it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from coprime._arguments import checked
from coprime.lineage import Lineage, model_card
from coprime_ledger.errors import BadInput
from coprime_ml.discriminant import Discriminant, solve
from coprime_ml.metrics import Metrics, measure
from coprime_ml.networks.recipe import Recipe
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec, extractor
from coprime_ml.statistics import Statistics
from coprime_node.disk import Location, write_atomically
from coprime_node.intake import images
from coprime_node.intake.labels import Problem
from coprime_node.intake.tree import may_be_image, walk
from coprime_node.parallel import Progress, in_threads, silent
from coprime_node.records import Record
from coprime_node.studies.classifiers import Classifier
from coprime_node.studies.parcels import arrays_of
from coprime_node.studies.weights import pretrained

FILES_AT_ONCE = 64


class _About(Record):
    spec: FeatureSpec
    recipe: Recipe | None
    lineage: Lineage


@dataclass(frozen=True)
class Prediction:
    file: str
    label: str
    probabilities: Mapping[str, float]
    """For a volume, the mean over its slices."""


@dataclass(frozen=True, eq=False)
class Model:
    _classifier: Classifier
    lineage: Lineage = field(default_factory=Lineage)
    statistics: Statistics | None = None
    """All that a blind study opened. No file has it."""

    @property
    def spec(self) -> FeatureSpec:
        return self._classifier.spec

    @property
    def classes(self) -> tuple[str, ...]:
        return self.spec.classes

    @property
    def head(self) -> Discriminant:
        return self._classifier.head

    @property
    def kind(self) -> str:
        recipe = self._classifier.recipe
        return (
            f"{recipe.architecture} network"
            if recipe
            else f"head on {self.spec.extractor} features"
        )

    @property
    def epsilon(self) -> float | None:
        """The guarantee for each patient at δ = 1e-5, calibration included. None is not private."""
        return self.lineage.epsilon

    @property
    def study(self) -> str:
        return self.lineage.studies[0].id if self.lineage.studies else ""

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """Train on plaintext examples, with the discriminant that an exact study uses."""
        if not len(examples):
            raise BadInput("There are no examples to train on.")
        statistics = Statistics.of_floats(examples)
        return cls(Classifier(examples.spec, None, vars(solve(statistics))), statistics=statistics)

    @classmethod
    def load(cls, path: Location) -> Self:
        arrays = arrays_of(Path(path).read_bytes(), str(path))
        with safetensors.safe_open(path, "numpy") as file:
            if not (text := (file.metadata() or {}).get("coprime")):
                raise BadInput(f"{path} is not a model that Coprime wrote.")
        about = _About.from_bytes(text.encode(), str(path))
        return cls(Classifier(about.spec, about.recipe, arrays), about.lineage)

    def evaluate(self, examples: Examples) -> Metrics:
        """For a head. Examples that lack its calibration are given it."""
        if self._classifier.recipe or examples.spec not in (self.spec, self.spec.raw):
            raise BadInput(
                "The examples have other features or classes than the model.",
                hint=f"It is a {self.kind}, for {', '.join(self.classes)}.",
            )
        features = (examples if examples.spec == self.spec else examples.under(self.spec)).features
        with checked():
            return measure(examples.labels, self.head.probabilities(features))

    def predict(
        self, paths: Location | Iterable[Location], *, progress: Progress = silent
    ) -> Iterator[Prediction | Problem]:
        """Classify files, and the images in folders. One that cannot be read gives a `Problem`."""
        problems: list[Problem] = []

        def prepare(path: Path) -> tuple[str, NDArray[Any] | BadInput]:
            try:
                pictures = images.frames(images.read_file(path), self.spec.slices)
            except BadInput as error:
                return str(path), error
            return str(path), np.array(list(map(self._classifier.prepare, pictures)))

        self._classifier.load()
        prepared = in_threads(prepare, _files(paths, problems))
        while batch := list(islice(prepared, FILES_AT_ONCE)):
            stacks = [stack for _, stack in batch if not isinstance(stack, BadInput)]
            rows = iter(self._classifier.probabilities(np.concatenate(stacks)) if stacks else ())
            for file, stack in batch:
                if isinstance(stack, BadInput):
                    yield Problem(file, str(stack))
                else:
                    mean = np.mean(list(islice(rows, len(stack))), axis=0)
                    by_class = dict(zip(self.classes, mean.tolist(), strict=True))
                    yield Prediction(file, self.classes[mean.argmax()], by_class)
            progress(len(batch))
        yield from problems

    def onnx_input(self, path: Location) -> NDArray[np.uint8]:
        """A file as the exported graph takes it: a batch of its picture, or of its slices."""
        pictures = images.frames(images.read_file(Path(path)), self.spec.slices)
        if self._classifier.recipe:
            return np.array(list(map(self._classifier.prepare, pictures)))
        return np.array([picture.convert("RGB") for picture in pictures])

    def save(self, path: Location) -> None:
        """Write a safetensors file, with the feature spec and the lineage in its metadata."""
        about = _About(spec=self.spec, recipe=self._classifier.recipe, lineage=self.lineage)
        arrays = {name: np.asarray(a, order="C") for name, a in self._classifier.arrays.items()}
        write_atomically(
            Path(path), safetensors.numpy.save(arrays, {"coprime": about.model_dump_json()})
        )

    def export(self, path: Location) -> Path:
        """Write an .onnx or a .safetensors file, and return the model card that is beside it."""
        path, recipe = Path(path), self._classifier.recipe
        if (suffix := path.suffix.lower()) not in (".onnx", ".safetensors"):
            raise BadInput(f"{path} must end in .onnx or .safetensors.")
        if suffix == ".safetensors":
            self.save(path)
        else:
            write_atomically(path, self._onnx())
        card = path.with_name(f"{path.name}.md")
        write_atomically(card, model_card(self.kind, self.spec, recipe, self.lineage).encode())
        return card

    def _onnx(self) -> bytes:
        import onnx

        from coprime_ml.export import to_onnx

        about = {"classes": json.dumps(self.classes), "lineage": self.lineage.model_dump_json()}
        if not self._classifier.recipe:
            chosen = extractor(self.spec.extractor)
            return to_onnx(
                self.spec, self.head, pretrained(chosen.repository, chosen.weights), about
            )
        graph = onnx.load_from_string(self._classifier.network.onnx())
        onnx.helper.set_model_props(graph, about)
        return bytes(graph.SerializeToString())

    def __repr__(self) -> str:
        privacy = "not private" if self.epsilon is None else f"ε = {self.epsilon:.2f}"
        return f"<Model of {', '.join(self.classes)}: a {self.kind}, {privacy}>"


def _files(paths: Location | Iterable[Location], problems: list[Problem]) -> Iterator[Path]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str)
    for path in map(Path, cast(Iterable[Location], paths if several else [paths])):
        if path.is_dir():
            yield from (path / file for file in walk(path, problems) if may_be_image(file))
        else:
            yield path
