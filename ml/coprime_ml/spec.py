"""What a study's features are: the extractor, its weights, a calibration and the classes."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT_SLICES, MAX_SLICES = 5, 64
MAX_CLASSES = 256
MAX_CLASS_NAME = 100
MAX_DIRECTIONS = 128
"""The widest projection. With the widest extractor, it takes 700 KB of a document."""
MAX_ENCODED = 1 << 20


@dataclass(frozen=True)
class Extractor:
    side: int
    """Images are resized to a square of this many pixels."""
    dimension: int
    repository: str = ""
    """Where the weights are on the Hugging Face hub."""
    weights: str = ""
    """The SHA-256 of `model.safetensors` there."""
    architecture: str = ""


EXTRACTORS = {
    "pixels": Extractor(side=24, dimension=24 * 24),
    "resnet18": Extractor(
        side=224,
        dimension=512,
        repository="timm/resnet18.a1_in1k",
        weights="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        architecture="resnet",
    ),
    "dinov2-small": Extractor(
        side=224,
        dimension=768,
        repository="timm/vit_small_patch14_dinov2.lvd142m",
        weights="04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
        architecture="dinov2",
    ),
    "inception-v3": Extractor(
        side=299,
        dimension=2048,
        repository="timm/inception_v3.tv_in1k",
        weights="9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
        architecture="inception",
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
    centre: str = Field(default="", max_length=MAX_ENCODED, repr=False)
    """What is subtracted from the extractor's vectors, as little-endian float16 in base64."""
    projection: str = Field(default="", max_length=MAX_ENCODED, repr=False)
    """What they are then multiplied by, encoded likewise, with a row for each raw feature."""
    averaged: bool = False
    """Whether a patient is sealed as the direction of their images' mean.

    That mean is shorter than one, so scaling it up lifts the class sums further above the noise.
    It loses how a patient's images vary, so it suits only a study that opens no second moments.
    """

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

    def calibrated(self, centre: "NDArray[Any]", projection: "NDArray[Any] | None" = None) -> Self:
        """Return this spec with another centre and projection, rounded as they are stored."""
        if projection is not None and projection.shape[:-1] != (self.raw_dimension,):
            raise ValueError(f"A projection needs a row for each of {self.raw_dimension} features.")
        fields = {
            "centre": _encode(centre),
            "projection": "" if projection is None else _encode(projection),
        }
        return self.model_validate(self.model_dump() | fields)

    @property
    def raw(self) -> Self:
        """This spec with no calibration."""
        return self.model_copy(update={"centre": "", "projection": "", "averaged": False})

    @property
    def raw_dimension(self) -> int:
        return EXTRACTORS[self.extractor].dimension

    @property
    def dimension(self) -> int:
        # Four letters hold three bytes, and a number takes two. Padding is under one row.
        return len(self.projection) * 3 // 8 // self.raw_dimension or self.raw_dimension

    def arrays(self) -> "tuple[NDArray[np.float32], NDArray[np.float32] | None]":
        """The centre and the projection of a calibrated spec."""
        matrix = _decode(self.projection).reshape(self.raw_dimension, -1)
        return _decode(self.centre), matrix if self.projection else None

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

    @model_validator(mode="after")
    def _is_well_calibrated(self) -> Self:
        if self.centre or self.projection:
            if len(_decode(self.centre)) != self.raw_dimension:
                raise ValueError(f"The centre must have {self.raw_dimension} numbers.")
            directions, rest = divmod(len(_decode(self.projection)), self.raw_dimension)
            if rest or directions > MAX_DIRECTIONS:
                raise ValueError(
                    f"The projection must have up to {MAX_DIRECTIONS} directions "
                    f"of {self.raw_dimension} numbers each."
                )
        return self


def _encode(array: "NDArray[Any]") -> str:
    return base64.b64encode(array.astype("<f2").tobytes()).decode()


def _decode(text: str) -> "NDArray[np.float32]":
    # Imported here because the command line reads this file just to check an extractor's name.
    import numpy as np

    try:
        numbers = np.frombuffer(base64.b64decode(text, validate=True), "<f2")
    except ValueError:
        numbers = None
    # One spelling for each array, so that equal specs compare equal.
    if numbers is None or _encode(numbers) != text or not np.isfinite(numbers).all():
        raise ValueError("A centre or a projection must be finite float16 numbers in base64.")
    return numbers.astype(np.float32)
