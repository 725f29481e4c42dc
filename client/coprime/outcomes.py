"""What a completed study gives its recipient: a model with its lineage, or an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coprime._arguments import checked
from coprime._catalogue import Catalogue
from coprime.lineage import Lineage, Source, Step
from coprime.model import Model
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput
from coprime_ledger.terms import Purpose, short, spelled
from coprime_ml.discriminant import solve
from coprime_ml.metrics import Evaluation
from coprime_ml.privacy import epsilon_of
from coprime_ml.statistics import OPENED_MULTIPLE, Statistics
from coprime_ml.validation import Validation
from coprime_node.intake.labels import class_name
from coprime_node.node import Node
from coprime_node.studies import results
from coprime_node.studies.classifiers import Classifier
from coprime_node.studies.document import Blind, Evaluating
from coprime_node.studies.plan import Plan, ancestors


@dataclass(frozen=True)
class Validated:
    """One model at several sites. Each patient counts once, and intervals show the noise alone."""

    model: str
    """The id of the study that made it."""
    classes: tuple[str, ...]
    epsilon: float | None
    pooled: Evaluation
    sites: Mapping[str, Evaluation]


def epsilon(*studies: ledger.Study) -> float | None:
    rhos = [study.terms.rho for study in studies]
    return epsilon_of(sum(rhos)) if all(rhos) else None


def model(node: Node, plan: Plan, head: str | None, classes: Sequence[str] | None) -> Model:
    result, spec = results.load(node, plan.study), plan.document.spec
    if not isinstance(plan.document.task, Blind):
        if head or classes:
            raise BadInput("Only a blind study's result can be solved for another head.")
        return Model(results.classifier(plan, result), _lineage(node, plan, ""))
    statistics, wanted = Statistics(plan.layout, result.statistics["entries"]), None
    if classes:
        if strange := sorted(set(map(class_name, classes)) - set(spec.classes)):
            raise BadInput(f"The study has no class {strange[0]}.")
        wanted = [spec.classes.index(class_name(name)) for name in classes]
    head = (head or "discriminant").strip().lower()
    with checked():
        solved = solve(statistics, plan.total_noise / OPENED_MULTIPLE, head, wanted)
    return Model(Classifier(spec, None, vars(solved)), _lineage(node, plan, head), statistics)


def validation(node: Node, plan: Plan) -> tuple[Validated, ...]:
    if not isinstance(plan.document.task, Evaluating):
        raise BadInput(f"Study {short(plan.study.id)} is not an evaluation.")
    method, names = plan.arithmetic(), [node.state.names([site]) for site in plan.sites]
    assert isinstance(method, Validation)
    found = method.result(results.load(node, plan.study).arrays)
    about = plan.document.spec.classes, epsilon(plan.study)
    return tuple(
        Validated(id_.hex(), *about, each.pooled, dict(zip(names, each.sites, strict=True)))
        for id_, each in zip(plan.document.sources, found, strict=True)
    )


def _lineage(node: Node, plan: Plan, head: str) -> Lineage:
    studies = [plan.study, *ancestors(node, plan)]
    steps = tuple(_step(node, Plan.read(node, study)) for study in studies)
    fingerprint = node.ledger.consortium.fingerprint.hex()
    return Lineage(consortium=fingerprint, epsilon=epsilon(*studies), head=head, studies=steps)


def _step(node: Node, plan: Plan) -> Step:
    state, study, terms = node.state, plan.study, plan.study.terms
    return Step(
        id=study.id.hex(),
        title=plan.document.title,
        method=plan.document.task.kind,
        purpose=spelled(Purpose(terms.purpose)),
        epsilon=epsilon(study),
        recipient=state.names([study.recipient]),
        roster=tuple(state.names([member]) for member in terms.roster),
        datasets=tuple(
            Source(
                id=d.id.hex(),
                title=Catalogue(node).title(d),
                approval=study.approvals[d.owner].hex(),
            )
            for d in map(state.dataset, terms.datasets, terms.versions)
        ),
        commitment=study.commitment.hex(),
    )
