"""The document that a study's terms point to: what is computed, and with which settings."""

from typing import Annotated, Literal

from pydantic import Field

from coprime_ledger.terms import Terms
from coprime_ml.calibration import CalibrationSettings
from coprime_ml.descent import DescentSettings
from coprime_ml.networks.recipe import Recipe
from coprime_ml.spec import MAX_CLASSES, FeatureSpec
from coprime_ml.validation import MAX_MODELS, ValidationSettings
from coprime_node.records import Bytes32, Record
from coprime_node.studies.examples import Side

MAX_TITLE = 200

Count = Annotated[int, Field(ge=0, lt=1 << 32)]


class Blind(Record):
    kind: Literal["blind"] = "blind"
    moments: bool
    """Whether second moments are opened, beside the class counts and class sums."""


class Head(Record):
    kind: Literal["head"] = "head"
    settings: DescentSettings


class Calibrating(Record):
    kind: Literal["calibration"] = "calibration"
    settings: CalibrationSettings
    rest: Count
    """The ρ that is meant for the blind study after it."""


class Network(Record):
    """It takes only the classes and the slices from the spec."""

    kind: Literal["network"] = "network"
    recipe: Recipe


class Evaluating(Record):
    """Its models are the results of the document's `sources`."""

    kind: Literal["evaluation"] = "evaluation"
    settings: ValidationSettings
    everyone: bool
    """Whether it takes all of a site's patients, and not only those held out."""


Task = Blind | Head | Calibrating | Network | Evaluating


class StudyDocument(Record):
    title: str = Field(default="", max_length=MAX_TITLE)
    spec: FeatureSpec
    task: Task = Field(discriminator="kind")
    patients: Count
    counts: tuple[Count, ...] = Field(max_length=MAX_CLASSES)
    """These two are the catalogue's. Settings follow from them, and no guarantee does."""
    sources: tuple[Bytes32, ...] = Field(default=(), max_length=MAX_MODELS)
    """The studies whose calibration, head or models this one takes."""
    leave_out_spent: bool = False
    wait_hours: float = Field(gt=0, le=366 * 24)
    """How long the recipient waits for a missing member once every owner has approved."""

    @property
    def side(self) -> Side:
        if isinstance(self.task, Evaluating):
            return "all" if self.task.everyone else "test"
        return "train"

    def disagreement(self, terms: Terms) -> str:
        """Owners decide by the terms, so a document must not do what those hide."""
        task, classes = self.task, self.spec.classes
        faults = {
            "One is blind and the other is not.": isinstance(task, Blind) == terms.federated,
            "A whole network is trained without noise.": isinstance(task, Network)
            and not terms.exact,
            "A calibration is shown to all, so is never exact.": isinstance(task, Calibrating)
            and terms.exact,
            "Its classes differ.": len(self.counts) not in (0, len(classes))
            or (isinstance(task, Network) and task.recipe.classes != classes),
        }
        return next((fault for fault, found in faults.items() if found), "")
