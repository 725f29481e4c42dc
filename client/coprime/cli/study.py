"""`coprime study`."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coprime.cli import briefing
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
from coprime.cli.output import acting, listed, progress_bar, report, table

if TYPE_CHECKING:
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
    features: Features = None,
    classes: Classes = None,
    slices: Slices = None,
    custodians: Custodians = None,
    privacy: Annotated[str | None, Option(help="private (the default) or exact.")] = None,
    epsilon: Annotated[float | None, Option(help="The default is 4.")] = None,
    purpose: Annotated[str | None, Option(help=f"{PURPOSES} The default is research.")] = None,
    wait_hours: Annotated[
        float | None, Option(help="How long to wait for a missing custodian. The default is 24.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only the study's id.")] = False,
    json: Json = False,
) -> None:
    """Propose a blind study. You will receive its model."""
    from coprime import read_template

    terms = given(
        datasets=datasets,
        title=title,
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
        study = member.studies.propose(**given(datasets=()) | written | terms)
    told = [f"Study {study.id[:12]} is proposed.", *briefing.progress(study)]
    report(json, _facts(study), [study.id] if quiet else told)


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List the studies that this member has a part in."""
    with acting(home) as member:
        studies = member.studies.list()
    rows = [
        (
            s.id[:12],
            s.status,
            briefing.privacy(s.epsilon),
            s.recipient,
            s.title if s.features else "(cannot be read)",
            s.awaiting,
        )
        for s in studies
    ]
    headings = ["Id", "State", "Privacy", "Recipient", "Title", "Awaiting"]
    report(json, list(map(_facts, studies)), table(headings, rows, "There are no studies yet."))


@app.command()
def show(home: Home, study: StudyId, class_map: ClassMap = None, json: Json = False) -> None:
    """Say in plain words what a study computes, what it costs, and who is awaited."""
    with acting(home) as member:
        found, stake = (
            member.studies.show(study),
            member.studies.stake(study, class_map=pairs(class_map)),
        )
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
    """Seal what the study needs, charge your patients' budget, and approve."""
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
    """End a study of your data, even one that you approved."""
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
    timeout: Timeout = STUDY_TIMEOUT,
    json: Json = False,
) -> None:
    """Wait for a study that you proposed, and get its model."""
    with acting(home, timeout) as member:
        model = member.studies.result(study)
        if out:
            model.save(out)
    counts = dict(zip(model.spec.classes, model.statistics.counts.tolist(), strict=True))
    facts = {
        "study": model.study,
        "epsilon": model.epsilon,
        "features": model.spec.extractor,
        "patients": counts,
        "statistics_sha256": hashlib.sha256(
            model.statistics.entries.astype("<i8").data
        ).hexdigest(),
        "model": out,
    }
    lines = [
        f"A model of {model.spec.extractor} features, {briefing.privacy(model.epsilon)}.",
        f"Patients{'' if model.epsilon is None else ', with noise'}: "
        f"{listed(f'{max(count, 0):,.0f} {label}' for label, count in counts.items())}.",
        f"It is in {out}." if out else "Name a file to write it to.",
    ]
    report(json, facts, lines)


def _facts(study: "Study") -> dict[str, object]:
    return {"study": study.id, **vars(study)}
