"""Where a model came from, and the card that says so."""

import re

from coprime_ml.networks.recipe import Recipe
from coprime_ml.spec import FeatureSpec
from coprime_node.records import Record


class Source(Record):
    """One dataset version that a study used."""

    id: str
    title: str
    approval: str
    """The owner's commitment on the ledger."""


class Step(Record):
    """One study."""

    id: str
    title: str
    method: str
    purpose: str
    epsilon: float | None
    recipient: str
    roster: tuple[str, ...]
    datasets: tuple[Source, ...]
    commitment: str


class Lineage(Record):
    consortium: str = ""
    epsilon: float | None = None
    """Of all the studies together."""
    head: str = ""
    """Which head was solved, for a blind study."""
    studies: tuple[Step, ...] = ()
    """The model's own, then those that it built on."""


def model_card(kind: str, spec: FeatureSpec, recipe: Recipe | None, lineage: Lineage) -> str:
    """Markdown."""
    if lineage.epsilon is None:
        privacy = "**Not private.** No noise was added, so the model can show who was in its data."
    else:
        privacy = (
            f"Differentially private for each patient, at ε = {lineage.epsilon:.3g} and δ = 1e-5. "
            "That is per hospital: a patient of two hospitals counts twice."
        )
    lines = [
        f"# Model card: {_text(kind)}",
        f"It tells these classes apart, in this order: {', '.join(map(_text, spec.classes))}.",
        "It is a research model, and not a medical device. This card has no accuracy, because no "
        "member holds the test data: use `coprime model evaluate`, or an `evaluate` study.",
        "## Privacy",
        privacy,
        "## Input",
        f"The ONNX graph takes `images` and gives `probabilities`. {_input(recipe)} A picture is "
        f"what a DICOM viewer shows, and a volume counts as the mean of {spec.slices} slices. "
        "`coprime.Model.onnx_input` turns a file into such a batch.",
        "## Lineage",
        f"The consortium's fingerprint is {_text(lineage.consortium)}."
        if lineage.studies
        else "It was trained in plaintext, outside any study.",
    ]
    for step in lineage.studies:
        cost = "not private" if step.epsilon is None else f"ε = {step.epsilon:.3g}"
        facts = [
            f"{step.method}, {cost}, for {step.purpose}",
            *[f"Title: {step.title}"] * bool(step.title),
            f"Computed by {', '.join(step.roster)}, for {step.recipient}",
            *(
                f"Data: {each.title}, id {each.id}, approval {each.approval}"
                for each in step.datasets
            ),
            f"Result: commitment {step.commitment}",
        ]
        lines += [f"### Study {_text(step.id)}", "\n".join(f"- {_text(fact)}" for fact in facts)]
    if lineage.head:
        lines.append(
            f"The head is {_text(lineage.head)}, solved from the first study's statistics."
        )
    if recipe:
        settings = recipe.model_dump(exclude={"format", "classes"}).items()
        lines += [
            "## Training",
            ", ".join(_text(f"{name} {value}") for name, value in settings) + ".",
        ]
    return "\n\n".join(lines) + "\n"


def _input(recipe: Recipe | None) -> str:
    if recipe is None:
        return "They are RGB bytes, shaped (batch, height, width, 3), at any size."
    if recipe.installed().pixels == "colour":
        return (
            f"They are RGB bytes, resized bicubically to (batch, {recipe.side}, {recipe.side}, 3)."
        )
    return "They are bytes, cropped to the tissue and normalised."


def _text(text: str) -> str:
    """Members' words must not become links, markup or HTML."""
    return re.sub(r"([\\`*_\[\]<>&|~#!]|:(?=//))", r"\\\1", " ".join(text.split()))
