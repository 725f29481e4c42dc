"""Everything that hospitals must agree on to train one network together."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from coprime_ml.networks.architectures import Architecture, architecture
from coprime_ml.spec import MAX_CLASS_NAME, MAX_CLASSES

MAX_ROUNDS, MAX_EPOCHS = 500, 20
# Training's memory grows with this, and it is another member who chooses.
MAX_PIXELS_PER_BATCH = 1 << 22
# A small cohort is gone over several times a round, until about this many images have been seen.
IMAGES_PER_ROUND = 2000
# The paper's bound on the noise that is added to a pixel.
MAX_PIXEL_NOISE = 5
PROXIMAL = 0.01
# With BatchNorm frozen, nothing rescales a layer after too long a step.
CAUTION = 0.1


class Recipe(BaseModel):
    """It can be read where its architecture is not installed. `installed` checks that."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    architecture: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    classes: tuple[Annotated[str, Field(min_length=1, max_length=MAX_CLASS_NAME)], ...] = Field(
        min_length=2, max_length=MAX_CLASSES
    )
    side: int = Field(ge=32, le=600)
    repository: str = Field(pattern=r"^([A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9][\w.-]{0,95})?$")
    weights: str = Field(pattern=r"^([0-9a-f]{64})?$")
    """The SHA-256 of the body's first weights. Without any, it starts at random."""
    warm_start: Literal["solved", "given", "none"]
    """The head starts as a discriminant: one solved in the first round, or an earlier study's."""
    strategy: Literal["fedavg", "fedprox"] = "fedavg"
    proximal: float = Field(default=0, ge=0, le=100)
    """FedProx's μ."""
    rounds: int = Field(ge=1, le=MAX_ROUNDS)
    """Rounds of training. One that counts the classes comes before them."""
    epochs: int = Field(default=1, ge=1, le=MAX_EPOCHS)
    batch: int = Field(ge=2, le=1024)
    learning_rate: float = Field(gt=0, le=2)
    """The largest step, as a fraction of the size of a layer's weights."""
    weight_decay: float = Field(default=0.05, ge=0, le=1)
    balance: float = Field(default=0.5, ge=0, le=1)
    """An image weighs its class's count to the power of minus this. At 1, classes weigh alike."""
    batch_norm: Literal["pooled", "frozen"]
    augment: bool = True
    mirror: bool = True
    """A mirror image has the same class. Turn it off if the classes tell left from right."""
    pixel_noise: int = Field(default=MAX_PIXEL_NOISE, ge=0, le=MAX_PIXEL_NOISE)
    """For CryptoDL's networks. It is augmentation, and gives no privacy."""
    seed: int = Field(default=0, ge=0, lt=1 << 32)
    """For first weights, shuffling and augmentation, none of which is a secret."""

    @classmethod
    def of(cls, name: str, classes: Iterable[str], images: int = 0, **changes: Any) -> Self:
        """The defaults for an architecture, and for a cohort of about this many images if known."""
        chosen = architecture(name)
        pretrained = changes.get("weights", chosen.weights)
        # An earlier study's head is only right while BatchNorm keeps its pretrained statistics.
        norm = changes.get(
            "batch_norm", "frozen" if changes.get("warm_start") == "given" else "pooled"
        )
        defaults = {
            "batch_norm": norm,
            "side": chosen.side,
            "repository": chosen.repository if pretrained else "",
            "weights": chosen.weights,
            "warm_start": "solved" if pretrained and not chosen.head else "none",
            "proximal": PROXIMAL if changes.get("strategy") == "fedprox" else 0,
            "rounds": chosen.rounds,
            "epochs": min(max(round(IMAGES_PER_ROUND / images), 1), MAX_EPOCHS) if images else 1,
            "batch": chosen.batch,
            "learning_rate": chosen.learning_rate * (CAUTION if norm == "frozen" else 1),
        }
        recipe = cls(architecture=name, classes=tuple(classes), **defaults | changes)
        recipe.installed()
        return recipe

    @property
    def total_rounds(self) -> int:
        return 1 + self.rounds

    def installed(self) -> Architecture:
        """This site's architecture of that name. Raises ValueError if it cannot follow this."""
        found, name = architecture(self.architecture), self.architecture
        # Hospitals fetch a frozen body's weights themselves, so a study may not say from where.
        pinned = found.side, found.repository, found.weights
        if found.frozen and (self.side, self.repository, self.weights) != pinned:
            raise ValueError(f"{name} is frozen, so its size and weights cannot be changed.")
        if self.side < found.patch:
            raise ValueError(f"{name} needs images of at least {found.patch} pixels a side.")
        if found.head and self.warm_start != "none":
            raise ValueError(f"{name} has a head of its own, which cannot be warm-started.")
        return found

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("A class is listed twice.")
        if bool(self.repository) != bool(self.weights):
            raise ValueError("Pretrained weights need both their repository and their SHA-256.")
        if (self.strategy == "fedprox") != (self.proximal > 0):
            raise ValueError("`proximal` must be above zero for fedprox, and zero for fedavg.")
        if self.batch > (most := MAX_PIXELS_PER_BATCH // self.side**2):
            raise ValueError(f"At {self.side} pixels a side, a batch holds at most {most} images.")
        return self
