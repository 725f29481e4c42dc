"""`coprime study`."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from coprime.cli import briefing
from coprime.cli.model import by_class, overall
from coprime.cli.options import (
    PURPOSES,
    TIMEOUT,
    Classes,
    ClassMap,
    Custodians,
    Ethics,
    Features,
    Home,
    Json,
    Slices,
    Steward,
    StudyId,
    Timeout,
    given,
    group,
    pairs,
)
from coprime.cli.output import acting, listed, progress_bar, report, reporting, table

if TYPE_CHECKING:
    from coprime.outcomes import Validated
    from coprime.studies import Study

app = group("Propose studies, decide on them, and get their models.")

STUDY_TIMEOUT = 3600.0


@app.command()
def propose(
    home: Home,
    datasets: Annotated[
        list[str] | None, Argument(metavar="[DATASET]...", help="Ids, names, or owner/name.")
    ] = None,
    template: Annotated[
        Path | None, Option(metavar="FILE", help="The terms as TOML. Options override it.")
    ] = None,
    title: Annotated[str | None, Option(help="What the stewards will read.")] = None,
    method: Annotated[
        str | None, Option(help="blind (the default), federated, calibration or evaluate.")
    ] = None,
    features: Features = None,
    architecture: Annotated[
        str | None, Option(metavar="NAME", help="Train a whole network, such as resnet18.")
    ] = None,
    classes: Classes = None,
    slices: Slices = None,
    calibration: Annotated[
        str | None, Option(metavar="STUDY", help="A calibration study, or a reference file.")
    ] = None,
    warm_start: Annotated[
        str | None, Option(metavar="STUDY", help="Start the network from this study's head.")
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", metavar="STUDY", help="To evaluate. Repeat for each.")
    ] = None,
    all_patients: Annotated[
        bool, Option("--all-patients", help="Evaluate on all, and not only those held out.")
    ] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Such as rounds=3.")
    ] = None,
    leave_out_spent: Annotated[
        bool, Option("--leave-out-spent", help="Leave out patients whose budget is gone.")
    ] = False,
    custodians: Custodians = None,
    privacy: Annotated[str | None, Option(help="private (the default) or exact.")] = None,
    epsilon: Annotated[float | None, Option(help="The default is 4.")] = None,
    purpose: Annotated[str | None, Option(help=f"{PURPOSES} The default is research.")] = None,
    wait_hours: Annotated[
        float | None, Option(help="How long to wait for a missing member. The default is 24.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the noise's cost.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only the study's id.")] = False,
    json: Json = False,
) -> None:
    """Propose a study. You will receive its result."""
    from coprime import read_template

    terms = given(
        datasets=datasets,
        title=title,
        method=method,
        architecture=architecture,
        calibration=calibration,
        warm_start=warm_start,
        models=models,
        all_patients=all_patients or None,
        settings=pairs(settings, "--set") or None,
        leave_out_spent=leave_out_spent or None,
        features=features,
        classes=classes,
        slices=slices,
        custodians=custodians,
        privacy=privacy,
        epsilon=epsilon,
        purpose=purpose,
        wait_hours=wait_hours,
    )
    with acting(home) as member:
        written = read_template(template) if template else {}
        estimate = member.studies.estimate(**(terms := given(datasets=()) | written | terms))
        if dry_run:
            report(
                json, {"estimate": estimate}, [*briefing.advice(estimate), "Nothing is proposed."]
            )
            return
        study = member.studies.propose(**terms)
    told = [
        *briefing.advice(estimate),
        f"Study {study.id[:12]} is proposed.",
        *briefing.progress(study),
    ]
    report(json, _facts(study) | {"estimate": estimate}, [study.id] if quiet else told)


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List the studies that this member has a part in."""
    with acting(home) as member:
        studies = member.studies.list()
    rows = [
        (
            s.id[:12],
            s.status,
            s.kind,
            briefing.privacy(s.epsilon),
            s.recipient,
            s.title if s.features else "(cannot be read)",
            s.awaiting,
        )
        for s in studies
    ]
    headings = ["Id", "State", "Kind", "Privacy", "Recipient", "Title", "Awaiting"]
    report(json, list(map(_facts, studies)), table(headings, rows, "There are no studies yet."))


@app.command()
def show(home: Home, study: StudyId, class_map: ClassMap = None, json: Json = False) -> None:
    """Say in plain words what a study computes, what it costs, and who is awaited."""
    with acting(home) as member:
        found = member.studies.show(study)
        stake = member.studies.stake(study, class_map=pairs(class_map))
    report(json, _facts(found) | {"stake": stake}, briefing.describe(found, stake))


@app.command()
def approve(
    home: Home,
    study: StudyId,
    steward: Steward = None,
    ethics: Ethics = "",
    class_map: ClassMap = None,
    allow_exact: Annotated[
        bool, Option("--allow-exact", help="Accept that the study is not private.")
    ] = False,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Prepare what the study needs, charge your patients' budget, and approve."""
    with acting(home, timeout) as member, progress_bar("Sealing") as progress:
        found = member.studies.approve(
            study,
            steward=steward,
            ethics=ethics,
            allow_exact=allow_exact,
            class_map=pairs(class_map),
            progress=progress,
        )
    report(json, _facts(found), [f"{member.name} has approved.", *briefing.progress(found)])


@app.command()
def refuse(home: Home, study: StudyId, json: Json = False) -> None:
    """End a study of your data, even one that you approved, or a study of your own."""
    with acting(home) as member:
        found = member.studies.refuse(study)
    report(json, _facts(found), briefing.progress(found))


@app.command()
def wait(home: Home, study: StudyId, timeout: Timeout = STUDY_TIMEOUT, json: Json = False) -> None:
    """Follow a study to its end. Exits with 1 unless it completes."""
    with acting(home, timeout) as member:
        found = member.studies.wait(study)
    report(json, _facts(found), briefing.progress(found))


@app.command()
def result(
    home: Home,
    study: StudyId,
    out: Annotated[Path | None, Argument(help="A safetensors file to write the model to.")] = None,
    head: Annotated[
        str | None,
        Option(help="Of a blind study: discriminant (the default), balanced, nearest-mean, ridge."),
    ] = None,
    classes: Classes = None,
    timeout: Timeout = STUDY_TIMEOUT,
    json: Json = False,
) -> None:
    """Wait for a study that you proposed, and get its model or its figures."""
    with acting(home, timeout) as member:
        if (kind := member.studies.show(study).kind) in ("evaluation", "calibration") and out:
            raise BadParameter(f"this {kind} has no model to write.", param_hint="OUT")
        if kind == "evaluation":
            report(json, found := member.studies.validation(study), _validated(found))
            return
        if kind == "calibration":
            done = member.studies.wait(study)
            step = f"Use it with: coprime study propose DATASET... --calibration {done.id[:12]}"
            report(json, _facts(done), [*briefing.progress(done), step])
            return
        model = member.studies.result(study, head=head, classes=classes)
        if out:
            model.save(out)
    facts = {"study": model.study, "epsilon": model.epsilon, "kind": model.kind, "model": out}
    lines = [f"A {model.kind}, {briefing.privacy(model.epsilon)}."]
    if model.statistics:
        counts = dict(zip(model.classes, model.statistics.counts.tolist(), strict=True))
        digest = hashlib.sha256(model.statistics.entries.astype("<i8").data).hexdigest()
        facts |= given(patients=counts, statistics_sha256=digest)
        lines.append(
            f"Patients{'' if model.epsilon is None else ', with noise'}: "
            f"{listed(f'{max(count, 0):,.0f} {label}' for label, count in counts.items())}."
        )
    report(json, facts, [*lines, f"It is in {out}." if out else "Name a file to write it to."])


@app.command()
def reference(
    folder: Annotated[Path, Argument(metavar="DIR", help="Public images like the study's.")],
    out: Annotated[Path, Argument(help="A file for `study propose --calibration`.")],
    features: Features = None,
    directions: Annotated[int | None, Option(metavar="N", help="0 for no projection.")] = None,
    json: Json = False,
) -> None:
    """Fit a calibration on public images, at no cost in privacy. Never use patients' own."""
    from coprime.reference import fit_calibration

    with reporting(), progress_bar("Reading") as progress:
        terms = given(features=features, directions=directions)
        count, problems = fit_calibration(folder, out, progress=progress, **terms)
    lines = [*(f"Left out: {each}" for each in problems), f"{out} is fitted on {count:,} images."]
    report(json, {"calibration": out, "images": count, "problems": problems}, lines)


def _validated(found: Iterable["Validated"]) -> Iterator[str]:
    for each in found:
        noise = "" if each.epsilon is None else " The intervals show the noise."
        how = briefing.privacy(each.epsilon)
        yield f"The model of study {each.model[:12]}. These figures are {how}.{noise}"
        yield from ("", *overall({**each.sites, "pooled": each.pooled}), "")
        yield from (*by_class(each.classes, each.pooled), "")


def _facts(study: "Study") -> dict[str, object]:
    return {"study": study.id, **vars(study)}
