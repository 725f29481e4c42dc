"""A study in plain words, for a steward who should never have to read a hash."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from coprime.cli.output import counted, listed

if TYPE_CHECKING:
    from coprime.proposal import Estimate
    from coprime.stake import Stake
    from coprime.studies import Study


def privacy(epsilon: float | None) -> str:
    return "not private" if epsilon is None else f"private at ε = {epsilon:.3g}"


def advice(estimate: "Estimate | None") -> Iterator[str]:
    if not estimate:
        return
    ways = {
        "blind": "a blind study",
        "calibrated": "--method calibration, and then a blind study",
        "federated": "--method federated",
    }
    yield (
        f"With about {estimate.patients:,} training patients, if a model reached 90% balanced "
        "accuracy with no noise, expect roughly:"
    )
    for method, accuracy in estimate.expected.items():
        yield f"  {accuracy:.0%} from {ways[method]}" + " (advised)" * (method == estimate.method)
    if not estimate.worthwhile:
        yield "The noise will take most of the signal. Find more patients, or fewer rare classes."


def progress(study: "Study") -> Iterator[str]:
    if study.ending:
        yield f"Study {study.id[:12]} {study.ending}."
    elif study.awaiting.startswith("approval"):
        yield f"It needs {study.awaiting}, whose data it uses."
        yield f"They can run: coprime study show {study.id[:12]}"
    else:
        yield f"It needs {study.awaiting}. Their daemons see to that, if they are running."
    if study.unlisted_classes and study.awaiting.startswith("approval"):
        yield f"No dataset lists {listed(study.unlisted_classes)}. Owners can map onto that."
    yield from study.problems


def describe(study: "Study", stake: "Stake | None") -> Iterator[str]:
    sections = {
        "Request": _request(study),
        "What is computed": _computation(study),
        "Your patients": _patients(study, stake) if stake else (),
        "Progress": progress(study),
        "Your decision": _decision(study, stake) if stake else (),
    }
    yield f"Study {study.id[:12]} ({privacy(study.epsilon)})"
    for heading, lines in sections.items():
        if written := [f"  {line}" for line in lines]:
            yield from ("", heading, *written)


def _request(study: "Study") -> Iterator[str]:
    if study.title:
        yield f'In the proposer\'s words: "{study.title}"'
    wants = {
        "calibration": "wants to prepare a later study that tells {} apart",
        "evaluation": "wants to know how well its models tell {} apart here",
    }.get(study.kind, "wants a classifier that tells {} apart")
    yield f"{study.recipient} {wants.format(listed(study.classes))}."
    yield f"The purpose is {study.purpose}. Only {study.recipient} receives the result."
    yield f"It uses {listed(study.datasets)}."
    if study.sources:
        yield f"It builds on study {listed(source[:12] for source in study.sources)}."


def _computation(study: "Study") -> Iterator[str]:
    summary = (
        "a small copy of itself" if study.features == "pixels" else f"{study.features} features"
    )
    if study.kind == "blind":
        yield f"Each image is reduced to {summary}, which is sealed before it leaves its hospital."
        yield f"{listed(study.roster)} compute on the sealed rows."
        yield "No one of them can read those rows. Any two of them could, if they worked together."
        spread = ", and how the features vary together" if study.moments else ""
        yield f"The result is the number of patients and each class's average features{spread}."
    elif study.kind == "evaluation":
        yield "The models come to the hospitals, and no image leaves."
        yield f"{study.recipient} learns each hospital's own counts of right and wrong answers."
    else:
        yield {
            "calibration": f"Each image is reduced to {summary}, to find their average and spread. "
            "Every member will see those.",
            "head": f"Each image is reduced to {summary}, on which a linear classifier is trained.",
            "network": f"A whole {study.features} network is trained on the images.",
        }[study.kind]
        yield f"No image leaves. {listed(study.roster)} send updates, in {study.rounds} rounds."
        yield "Those are masked, so only their sum can be read. All see the model as it grows."
    if study.epsilon is None:
        yield "It is NOT PRIVATE: no noise is added, and it can show who was in the study."
    else:
        yield "Noise is added, so that it reveals little about whether any one patient was in it."


def _patients(study: "Study", stake: "Stake") -> Iterator[str]:
    which = {"train": "none held out", "test": "all held out", "all": "held out or not"}[study.side]
    yield f"It uses {stake.images:,} images of {stake.patients:,} of your patients, {which}."
    if stake.left_out:
        yield f"{stake.left_out:,} more stay out, because their budget cannot cover it."
    if stake.other_classes:
        yield f"Images of other classes stay out: {counted(stake.other_classes)}."
        yield "If one of those is the study's class by another name, add --map YOURS=THEIRS."
    if stake.held:
        yield f"{stake.held:,} files are held for review, and stay out."
    if study.epsilon is None:
        yield "It costs no budget. It marks them for good as released without privacy."
    else:
        yield (
            f"It takes the most used of them from ε = {stake.epsilon_before:.2f} to "
            f"{stake.epsilon_after:.2f}, of a lifetime budget of {stake.lifetime_epsilon:g}."
        )
        yield f"Studies like it that the budget covers after it: {stake.studies_left}."
    if stake.released_exactly:
        yield f"{stake.released_exactly:,} of them are marked as released without privacy."


def _decision(study: "Study", stake: "Stake") -> Iterator[str]:
    if approval := stake.approval:
        how = "in advance, " if approval.standing else ""
        yield f"Approved {how}by {approval.steward} on {approval.time[:10]}."
        yield f"Ethics reference: {approval.ethics or 'none given'}."
    elif stake.obstacle:
        yield f"It cannot be approved. {stake.obstacle}"
    elif not study.ending:
        exact = " --allow-exact" if study.epsilon is None else ""
        command = f"coprime study approve {study.id[:12]} --steward NAME --ethics REF{exact}"
        yield f"To approve: {command}"
    if not study.ending:
        yield f"To refuse: coprime study refuse {study.id[:12]}"
