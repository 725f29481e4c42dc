"""From what a researcher asks for to a study's terms, with every setting from public facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from coprime._arguments import checked, chosen, custodians_named, feature_spec
from coprime._catalogue import DEFAULT_FEATURES, Catalogue
from coprime._ids import one_of
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput
from coprime_ledger.terms import CUSTODIANS, Address, Purpose, Terms, short, study_id
from coprime_ml.advice import Method, advise
from coprime_ml.calibration import Calibration, CalibrationSettings, calibration_rho
from coprime_ml.descent import DescentSettings
from coprime_ml.facts import Facts
from coprime_ml.networks.recipe import Recipe
from coprime_ml.privacy import DEFAULT_EPSILON, rho_of
from coprime_ml.spec import DEFAULT_SLICES, FeatureSpec
from coprime_ml.statistics import opens_moments
from coprime_ml.validation import ValidationSettings
from coprime_node.archive.manifest import read_card
from coprime_node.node import Node
from coprime_node.records import MAX_FILE
from coprime_node.studies import results
from coprime_node.studies.classifiers import require_torch
from coprime_node.studies.document import (
    Blind,
    Calibrating,
    Evaluating,
    Head,
    Network,
    StudyDocument,
    Task,
)
from coprime_node.studies.plan import Plan

METHODS = {
    "blind": {"features", "classes", "slices", "calibration"},
    "calibration": {"features", "classes", "slices"},
    "federated": {"features", "classes", "slices", "calibration", "settings"},
    "network": {"architecture", "classes", "slices", "warm_start", "settings"},
    "evaluate": {"models", "all_patients"},
}
"""The terms that only some kinds of study take."""

S = TypeVar("S", bound=BaseModel)


class Wanted(BaseModel):
    """The terms of `studies.propose`, and of a template. Commands documents each."""

    model_config = ConfigDict(extra="forbid")

    title: str = ""
    method: str | None = None
    features: str | None = None
    architecture: str | None = None
    classes: list[str] | None = None
    slices: int | None = None
    calibration: str | None = None
    warm_start: str | None = None
    models: list[str] | None = None
    all_patients: bool | None = None
    settings: dict[str, Any] | None = None
    custodians: list[str] | None = None
    privacy: str | None = None
    epsilon: float | None = None
    leave_out_spent: bool = False
    purpose: str = "research"
    wait_hours: float = 24

    @property
    def kind(self) -> str:
        implied = "federated" if self.architecture else "evaluate" if self.models else "blind"
        if (method := (self.method or implied).strip().lower()) not in METHODS.keys() - {"network"}:
            choices = "Choose blind, federated, calibration or evaluate."
            raise BadInput(f"The method is {method!r}.", hint=choices)
        kind = "network" if self.architecture and method == "federated" else method
        for term in sorted(set().union(*METHODS.values()) - METHODS[kind]):
            if getattr(self, term):
                raise BadInput(f"A study of the kind {kind} takes no {term}.")
        return kind

    def rho(self, default: int) -> int:
        whole = self.kind == "network"
        privacy = (self.privacy or ("exact" if whole else "private")).strip().lower()
        if privacy not in ("private", "exact"):
            raise BadInput(f"The privacy is {privacy!r}.", hint="Choose private or exact.")
        if whole and privacy == "private":
            raise BadInput("A whole network is trained without privacy.", hint="Train a head.")
        if privacy == "exact" and self.epsilon is not None:
            raise BadInput("An exact study has no ε.", hint="Leave out one of the two.")
        if privacy == "exact" and self.kind == "calibration":
            raise BadInput("Every member sees a calibration, so it must be private.")
        return (
            0 if privacy == "exact" else default if self.epsilon is None else rho_of(self.epsilon)
        )


@dataclass(frozen=True)
class Estimate:
    """What the noise will cost, from the catalogue's counts alone."""

    patients: int
    expected: Mapping[Method, float]
    """By method: the balanced accuracy, if the model would reach 0.9 with no noise."""
    method: Method
    """The simplest that is nearly as good as the best."""
    worthwhile: bool


@dataclass(frozen=True)
class Proposal:
    plan: Plan
    """Its study is not on the ledger, and has no document yet."""
    facts: Facts
    """For a calibration, with the ρ of the blind study after it too."""

    @property
    def estimate(self) -> Estimate | None:
        if not self.facts.rho or isinstance(self.plan.document.task, Evaluating):
            return None
        advice = advise(self.facts)
        expected = {method: advice.expected(method) for method in advice.losses}
        return Estimate(self.facts.patients, expected, advice.method, advice.worthwhile)

    def send(self, node: Node) -> bytes:
        terms = self.plan.study.terms._replace(document=node.documents.put(self.plan.document))
        node.ledger.studies.propose(terms)
        ledger_ = node.ledger
        return study_id(ledger_.consortium.chain_id, ledger_.studies.address, node.me, terms)


def draw_up(node: Node, datasets: Sequence[ledger.Dataset], wanted: Wanted) -> Proposal:
    kind, owners = wanted.kind, tuple(dataset.owner for dataset in datasets)
    with checked():
        spec, sources, rho = _spec(node, datasets, wanted)
        roster = _roster(node, owners, wanted)
        patients, counts = _cohort(
            node, datasets, spec, kind == "evaluate", bool(wanted.all_patients)
        )
        facts = Facts(spec, patients, wanted.rho(rho), len(roster), counts)
        task, rho = _task(wanted, facts, sources)
        document = StudyDocument(
            title=wanted.title,
            spec=spec,
            task=task,
            patients=patients,
            counts=counts,
            sources=tuple(source.study.id for source in sources),
            leave_out_spent=wanted.leave_out_spent,
            wait_hours=wanted.wait_hours,
        )
    ids, numbers = zip(*((dataset.id, dataset.number) for dataset in datasets), strict=True)
    purpose = chosen(Purpose, wanted.purpose)
    terms = Terms(b"", not rho, rho, purpose, kind != "blind", roster, ids, numbers)
    plan = Plan(ledger.Study(b"", node.me, terms, owners), document)
    if kind not in ("blind", "network"):
        plan.arithmetic()
    return Proposal(plan, facts)


def _spec(
    node: Node, datasets: Sequence[ledger.Dataset], wanted: Wanted
) -> tuple[FeatureSpec, list[Plan], int]:
    """The features, the studies that this one builds on, and the ρ that it takes by default."""
    rho, typed = rho_of(DEFAULT_EPSILON), wanted.calibration
    slices = DEFAULT_SLICES if wanted.slices is None else wanted.slices
    if wanted.kind == "evaluate":
        sources = [_source(node, id_, "blind", "head", "network") for id_ in wanted.models or ()]
        if len({source.document.spec.classes for source in sources}) != 1:
            raise BadInput("An evaluation needs one or more models, all of the same classes.")
        first = sources[0].document.spec
        return feature_spec("pixels", first.classes, first.slices), sources, rho
    classes = wanted.classes or Catalogue(node).labels(datasets)
    if wanted.warm_start:
        source = _source(node, wanted.warm_start, "blind", "head")
        spec = source.document.spec
        return feature_spec("pixels", wanted.classes or spec.classes, slices), [source], rho
    if not typed:
        features = "pixels" if wanted.architecture else wanted.features or DEFAULT_FEATURES
        return feature_spec(features, classes, slices), [], rho
    if Path(typed).is_file():
        with Path(typed).open("rb") as file:
            base, sources = FeatureSpec.model_validate_json(file.read(2 * MAX_FILE)), []
    else:
        sources = [source := _source(node, typed, "calibration")]
        task, method = source.document.task, source.arithmetic()
        assert isinstance(task, Calibrating)
        assert isinstance(method, Calibration)
        base, rho = method.result(results.load(node, source.study).arrays), task.rest
        classes = wanted.classes or list(base.classes)
    if wanted.features and wanted.features.strip().lower() != base.extractor:
        raise BadInput(f"The calibration is of {base.extractor} features.")
    own = feature_spec(base.extractor, classes, wanted.slices or base.slices)
    return base.model_copy(update={"classes": own.classes, "slices": own.slices}), sources, rho


def _source(node: Node, typed: str, *kinds: str) -> Plan:
    study = node.state.studies[one_of(node.state.studies, typed, "study")]
    if (study.recipient, study.status) != (node.me, "completed"):
        raise BadInput(f"Study {short(study.id)} is not a completed study of {node.name}'s.")
    if (plan := Plan.read(node, study)).document.task.kind not in kinds:
        found = plan.document.task.kind
        raise BadInput(f"Study {short(study.id)} is of the kind {found}, not {' or '.join(kinds)}.")
    return plan


def _roster(node: Node, owners: Sequence[Address], wanted: Wanted) -> tuple[Address, ...]:
    state = node.state
    if wanted.kind == "blind":
        return custodians_named(state, wanted.custodians)
    roster = list(dict.fromkeys([*owners, *map(state.account, wanted.custodians or ())]))
    spare = [voter for voter in state.voters if voter not in roster]
    return (*roster, *spare[: max(CUSTODIANS - len(roster), 0)])


def _cohort(
    node: Node, datasets: Sequence[ledger.Dataset], spec: FeatureSpec, held_out: bool, both: bool
) -> tuple[int, tuple[int, ...]]:
    """About how many patients, and how many images of each class."""
    cards, patients = [read_card(node, dataset) for dataset in datasets], 0.0
    for card in cards:
        side = (
            card.patients if both else card.held_out if held_out else card.patients - card.held_out
        )
        # A dataset with none of these names will have its classes mapped.
        taken = sum(card.images.get(name, 0) for name in spec.classes)
        patients += max(side, 0) * (taken / sum(card.images.values()) if taken else 1)
    counts = tuple(sum(card.images.get(name, 0) for card in cards) for name in spec.classes)
    return round(patients), counts if any(counts) else ()


def _task(wanted: Wanted, facts: Facts, sources: Sequence[Plan]) -> tuple[Task, int]:
    changes = {
        name.lower().replace("-", "_"): value for name, value in (wanted.settings or {}).items()
    }
    match wanted.kind:
        case "calibration":
            own = replace(facts, rho=calibration_rho(facts))
            settings = CalibrationSettings.default(own)
            return Calibrating(settings=settings, rest=facts.rho - own.rho), own.rho
        case "federated":
            return Head(settings=_changed(DescentSettings.default(facts), changes)), facts.rho
        case "network":
            return Network(recipe=_recipe(str(wanted.architecture), facts, sources, changes)), 0
        case "evaluate":
            everyone = bool(wanted.all_patients)
            return Evaluating(
                settings=ValidationSettings.default(facts), everyone=everyone
            ), facts.rho
    return Blind(moments=opens_moments(facts)), facts.rho


def _changed(settings: S, changes: Mapping[str, Any]) -> S:
    if strange := sorted(changes.keys() - type(settings).model_fields.keys()):
        known = ", ".join(type(settings).model_fields)
        raise BadInput(f"There is no setting {strange[0]}.", hint=f"Choose from {known}.")
    return settings.model_validate(settings.model_dump() | dict(changes))


def _recipe(name: str, facts: Facts, sources: Sequence[Plan], changes: dict[str, Any]) -> Recipe:
    require_torch()
    if fixed := sorted(changes.keys() & {"architecture", "classes", "images", "name"}):
        raise BadInput(f"{fixed[0]} is not a setting.")
    given = {"warm_start": "given"} if sources else {}
    recipe = Recipe.of(
        name.strip().lower(), facts.spec.classes, sum(facts.counts), **changes | given
    )
    if recipe.warm_start == "given":
        spec = sources[0].document.spec if sources else None
        if not spec or (spec.weights, spec.classes, spec.projection) != (
            recipe.weights,
            recipe.classes,
            "",
        ):
            raise BadInput(
                f"A warm start needs a head on {name}'s own features, with no projection, and of "
                "the same classes."
            )
    return recipe
