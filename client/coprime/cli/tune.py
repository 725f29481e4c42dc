"""`coprime model tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from coprime.cli.options import Classes, DatasetName, Features, Home, Json, given
from coprime.cli.output import acting, progress_bar, report, table


def tune(
    home: Home,
    dataset: DatasetName,
    features: Features = None,
    classes: Classes = None,
    evaluations: Annotated[
        int | None, Option(min=1, metavar="N", help="For each search. The default is 48.")
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, metavar="N", help="Searches by each tuner. The default is 5.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the tuned model.")] = None,
    json: Json = False,
) -> None:
    """Tune a classifier on your own dataset, by salp swarm, giraffe kicking and random search."""
    from coprime import tuning
    from coprime_node.disk import new_file

    terms, effort = given(features=features, classes=classes), given(evaluations=evaluations)
    with acting(home) as member:
        path = out and new_file(out)
        with progress_bar("Features") as progress:
            train = member.datasets.examples(dataset, "train", progress=progress, **terms)
            held_out = member.datasets.examples(dataset, "test", progress=progress, **terms)
        with progress_bar("Tuning") as progress:
            tuned = tuning.tune(train, held_out, progress=progress, **effort, **given(seeds=seeds))
        if path:
            tuned.model.save(path)
    rows = [
        (
            tuner.name,
            f"{tuner.loss:.4f} ± {tuner.loss_deviation:.4f}",
            "" if tuner.name == "random" else f"{tuner.wins} of {tuned.seeds}",
            *(
                f"{x:.1%}" if x is not None else ""
                for x in (tuner.accuracy, tuner.balanced_accuracy)
            ),
        )
        for tuner in tuned.tuners
    ]
    chosen = (f"{name.replace('_', ' ')} {x:.3g}" for name, x in vars(tuned.settings).items())
    lines = [
        f"Means of {tuned.seeds} searches by each tuner, of {tuned.evaluations} evaluations each:",
        *table(["Tuner", "Validation loss", "Beat random", "Accuracy", "Balanced"], rows, ""),
        f"The best settings are {', '.join(chosen)}.",
    ]
    if tuned.tuned and tuned.untuned:
        lines.append(
            f"On the held-out patients they give {tuned.tuned.accuracy:.1%} accuracy, and "
            f"{tuned.tuned.balanced_accuracy:.1%} balanced. The default classifier gives "
            f"{tuned.untuned.accuracy:.1%} and {tuned.untuned.balanced_accuracy:.1%}."
        )
    lines += [f"The model is in {out}. It is not private."] * bool(out)
    report(json, vars(tuned) | {"model": out}, lines)
