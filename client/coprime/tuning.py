"""`coprime.tune`: a classifier's settings, searched for on one hospital's own examples."""

from dataclasses import dataclass, fields
from statistics import fmean, pstdev

from coprime._arguments import checked
from coprime.model import Model
from coprime_ledger.errors import BadInput
from coprime_ml.metrics import Metrics
from coprime_ml.rows import Examples
from coprime_ml.search import TUNERS, Found, Points, search
from coprime_ml.tunable import Settings, Trainer, balanced_loss, split
from coprime_node.parallel import Progress, silent
from coprime_node.studies.classifiers import Classifier

MAX_EVALUATIONS, MAX_SEEDS = 10_000, 100


@dataclass(frozen=True)
class Tuner:
    """Means over the seeds. The accuracies are on the held-out patients, if there are any."""

    name: str
    loss: float
    """The best balanced log loss on the validation patients."""
    loss_deviation: float
    wins: int
    """The seeds on which its loss was below random search's."""
    accuracy: float | None
    balanced_accuracy: float | None


@dataclass(frozen=True)
class Tuned:
    evaluations: int
    seeds: int
    tuners: tuple[Tuner, ...]
    settings: Settings
    """Of all that the searches ended on, those with the lowest loss over every seed's split."""
    model: Model
    """Trained with those settings on all the training patients. It is not private."""
    tuned: Metrics | None
    untuned: Metrics | None
    """Those of `Model.fit`, on the same held-out patients."""


def tune(
    train: Examples,
    held_out: Examples | None = None,
    *,
    evaluations: int = 48,
    seeds: int = 5,
    progress: Progress = silent,
) -> Tuned:
    """Run each tuner once for each seed. `held_out` scores the results, and chooses nothing."""
    if not (1 <= evaluations <= MAX_EVALUATIONS and 1 <= seeds <= MAX_SEEDS):
        raise BadInput(f"Give 1 to {MAX_EVALUATIONS:,} evaluations and 1 to {MAX_SEEDS} seeds.")
    default, whole = Model.fit(train), Trainer(train)

    def trained(point: Points) -> Model:
        return Model(Classifier(train.spec, None, vars(whole.fit(Settings.at(point)))))

    def scored(model: Model) -> Metrics | None:
        return model.evaluate(held_out) if held_out else None

    found: dict[str, list[Found]] = {name: [] for name in TUNERS}
    for seed in range(seeds):
        loss = _Validation(train, seed, progress)
        for name, move in TUNERS.items():
            found[name].append(search(move, loss, len(fields(Settings)), evaluations, seed))

    tuners = []
    for name, runs in found.items():
        losses = [run.loss for run in runs]
        scores = [score for run in runs if (score := scored(trained(run.point)))]
        wins = sum(ours < other.loss for ours, other in zip(losses, found["random"], strict=True))
        accuracy = fmean(score.accuracy for score in scores) if scores else None
        balanced = fmean(score.balanced_accuracy for score in scores) if scores else None
        tuners.append(Tuner(name, fmean(losses), pstdev(losses), wins, accuracy, balanced))

    # A search's own loss flatters it, so the finalists meet on all the splits.
    finalists = [run.point for runs in found.values() for run in runs]
    splits = (_Validation(train, seed, silent) for seed in range(seeds))
    totals = [*map(sum, zip(*([*map(loss, finalists)] for loss in splits), strict=True))]
    model = trained(best := finalists[totals.index(min(totals))])
    return Tuned(
        evaluations, seeds, tuple(tuners), Settings.at(best), model, scored(model), scored(default)
    )


class _Validation:
    """The loss of a point, on one split of the training patients."""

    def __init__(self, train: Examples, seed: int, progress: Progress) -> None:
        with checked():
            fitted, self._aside = split(train, seed)
        self._trainer, self._progress = Trainer(fitted), progress

    def __call__(self, point: Points) -> float:
        self._progress(1)
        return balanced_loss(self._trainer.fit(Settings.at(point)), self._aside)
