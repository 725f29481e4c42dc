"""A federated study at a hospital: what it computes on its own images in each round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import short
from coprime_ml.networks.images import Images
from coprime_ml.rounds import Algorithm, Arrays
from coprime_ml.rows import Examples
from coprime_ml.validation import Predictions
from coprime_node.archive.manifest import read_manifest
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import budget, results, seats
from coprime_node.studies.classifiers import (
    Classifier,
    pictures,
    refusing,
    require_allowed,
    require_torch,
)
from coprime_node.studies.document import Evaluating, Network
from coprime_node.studies.examples import Selection, examples
from coprime_node.studies.plan import Plan, Request, ancestors, own_datasets
from coprime_node.studies.weights import pretrained


def algorithm(plan: Plan, start: Classifier | None = None) -> Algorithm[Any]:
    """`start` is the recipient's head, for a network that is warm-started from an earlier study."""
    if not isinstance(task := plan.document.task, Network):
        return plan.arithmetic()
    require_torch()
    from coprime_ml.networks.training import Training

    centre = start.spec.arrays()[0] if start and start.spec.centre else None
    parties, head = len(plan.study.terms.roster), start.head if start else None
    with refusing():
        return Training(task.recipe, parties, pretrained, head, centre)


def approved_selection(node: Node, study: bytes) -> Selection | None:
    row = node.database.execute("SELECT record FROM selections WHERE study = ?", [study]).fetchone()
    return Selection.from_bytes(row[0], "An approval's selection") if row else None


def require_able(node: Node, plan: Plan, cohort: budget.Contributions) -> None:
    """Refuse, before any budget is charged, what this hospital would not answer."""
    if isinstance(task := plan.document.task, Network):
        require_allowed(node, task.recipe)
        return
    plan.arithmetic()
    if not isinstance(task, Evaluating):
        return
    for source in _sources(node, plan):
        if (
            source.study.status != "completed"
            or source.document.spec.classes != plan.document.spec.classes
        ):
            raise Refused(f"Study {short(source.study.id)} has no model of this study's classes.")
        if isinstance(source.document.task, Network):
            require_allowed(node, source.document.task.recipe)
    for study in ancestors(node, plan):
        trained = budget.charged_for(node, study.id).keys()
        if count := len(cohort if budget.ANYONE in trained else trained & cohort.keys()):
            raise Refused(
                f"A model was trained on {count:,} of these patients, in study {short(study.id)}.",
                hint="Evaluate it on held-out patients, or on another dataset.",
            )


def prepare(
    node: Node, plan: Plan, dataset: Dataset, selection: Selection, progress: Progress
) -> None:
    """Work out features while a person is watching, so that the rounds find them ready."""
    if not isinstance(plan.document.task, Network | Evaluating):
        examples(node, dataset, selection, "train", progress)


def noised(node: Node, plan: Plan, request: Request, state: Arrays) -> NDArray[np.int64]:
    """This party's integers for a round, before its mask."""
    study, task = plan.study, plan.document.task
    if isinstance(task, Network) and node.me not in study.owners:
        # With no images and no noise to add, it needs no torch.
        return np.zeros(request.size, np.int64)
    if isinstance(task, Network):
        require_allowed(node, task.recipe)
    # A round that failed would fail again, and may have taken an hour.
    failures = seats.kept(node, study, "failures", dict[bytes, CoprimeError])
    if request.inputs in failures:
        raise failures[request.inputs]
    method = seats.kept(node, study, "method", lambda: algorithm(plan))
    if request.size != method.size(request.round):
        raise Refused(f"Round {request.round} does not have a reply of that size.")
    data = None
    if node.me in study.owners:
        data = seats.kept(node, study, "data", lambda: _data(node, plan, state))
    try:
        with refusing():
            return method.noised(
                request.round, method.start() if isinstance(task, Evaluating) else state, data
            )
    except (BadInput, Refused) as error:
        failures[request.inputs] = error
        raise


def _data(node: Node, plan: Plan, state: Arrays) -> Examples | Images | Predictions:
    task, side, study = plan.document.task, plan.document.side, plan.study
    datasets = list(own_datasets(node, study).values())
    selection = approved_selection(node, study.id)
    entries = [entry for dataset in datasets for entry in read_manifest(node, dataset).entries]
    cohort = selection and budget.contributions(
        selection.cohort(entries, side), selection.spec.slices
    )
    if not selection or cohort != budget.charged_for(node, study.id):
        raise Refused(f"{node.name} no longer has the cohort that it approved.")
    models = _models(node, plan, state) if isinstance(task, Evaluating) else []
    try:
        if isinstance(task, Network):
            parts = [pictures(node, d, selection, side, task.recipe, silent) for d in datasets]
            labels, patients, pixels = _pooled([(p.labels, p.patients, p.pixels) for p in parts])
            return Images(pixels, labels, patients)
        if not isinstance(task, Evaluating):
            return Examples.pool([examples(node, d, selection, side, silent) for d in datasets])
        answers = [
            _pooled([model.on_dataset(node, d, selection, side, silent) for d in datasets])
            for model in models
        ]
    except BadInput as error:
        # The cause can name a file, and is for this hospital alone.
        raise CoprimeError(f"{node.name} cannot read its images. {error}") from None
    labels, patients, _ = answers[0]
    return Predictions(
        plan.sites.index(node.me), labels, patients, np.array([p for *_, p in answers])
    )


def _sources(node: Node, plan: Plan) -> list[Plan]:
    return [Plan.read(node, node.state.study(id_)) for id_ in plan.document.sources]


def _models(node: Node, plan: Plan, state: Arrays) -> list[Classifier]:
    """The models that the recipient sent, if they are those that the ledger has commitments to."""
    models = []
    for source in _sources(node, plan):
        opening = state.get(source.study.id.hex(), np.zeros(0, np.uint8))
        with refusing():
            model = results.classifier(source, results.Result.opened(source.study, opening, {}))
        if model.recipe:
            require_allowed(node, model.recipe)
        models.append(model)
    return models


def _pooled(parts: list[tuple[NDArray[Any], ...]]) -> tuple[NDArray[Any], ...]:
    """Join several datasets' labels, patients and values. Their patients stay apart."""
    apart = [
        (labels, patients * len(parts) + at, values)
        for at, (labels, patients, values) in enumerate(parts)
    ]
    return apart[0] if len(apart) == 1 else tuple(map(np.concatenate, zip(*apart, strict=True)))
