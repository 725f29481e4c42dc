"""What a study's features are: the extractor, its weights and the classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

DEFAULT_SLICES, MAX_SLICES = 5, 64
MAX_CLASSES = 256
MAX_CLASS_NAME = 100


@dataclass(frozen=True)
class Extractor:
    side: int
    """Images are resized to a square of this many pixels."""
    dimension: int
    repository: str = ""
    """Where the weights are on the Hugging Face hub."""
    weights: str = ""
    """The SHA-256 of `model.safetensors` there."""


EXTRACTORS = {
    "pixels": Extractor(side=24, dimension=24 * 24),
    "resnet18": Extractor(
        side=224,
        dimension=512,
        repository="timm/resnet18.a1_in1k",
        weights="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def extractor(name: str) -> Extractor:
    if name not in EXTRACTORS:
        raise ValueError(
            f"There are no features called {name!r}. Choose {' or '.join(EXTRACTORS)}."
        )
    return EXTRACTORS[name]


class FeatureSpec(BaseModel):
    """Everything that two hospitals must agree on for their rows to be added together."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    extractor: str
    side: int
    weights: str
    slices: int = Field(default=DEFAULT_SLICES, ge=1, le=MAX_SLICES)
    """A file with more frames than this gives the middle ones of this many equal parts."""
    classes: tuple[Annotated[str, Field(min_length=1, max_length=MAX_CLASS_NAME)], ...]

    @classmethod
    def of(cls, name: str, classes: Iterable[str], slices: int = DEFAULT_SLICES) -> Self:
        """Return the spec for a named extractor. Classes keep the order that they are given in."""
        chosen = extractor(name)
        return cls(
            extractor=name,
            side=chosen.side,
            weights=chosen.weights,
            slices=slices,
            classes=tuple(classes),
        )

    @property
    def dimension(self) -> int:
        return EXTRACTORS[self.extractor].dimension

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        known = extractor(self.extractor)
        if (self.side, self.weights) != (known.side, known.weights):
            raise ValueError(f"The spec's size or weights are not those of {self.extractor}.")
        if len(set(self.classes)) != len(self.classes) or not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(
                f"A classifier needs from 2 to {MAX_CLASSES} different classes, "
                f"but the list has {len(set(self.classes))} in {len(self.classes)} entries."
            )
        return self
