"""Checking a folder and de-identifying one. Neither needs a node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from platformdirs import user_config_path

from coprime_ledger.errors import BadInput
from coprime_node.crypto.cipher import new_key
from coprime_node.disk import Location
from coprime_node.intake import batch
from coprime_node.intake.folder import Folder, as_folder
from coprime_node.intake.labels import Problem
from coprime_node.intake.profile import private_rule
from coprime_node.intake.pseudonyms import Pseudonyms
from coprime_node.intake.tree import walk
from coprime_node.key_file import ensure_key
from coprime_node.parallel import Progress, in_processes, silent


@dataclass(frozen=True)
class Checked:
    images: int
    """The files that would be archived, the held and the unlabelled among them."""
    patients: int
    labels: Mapping[str, int]
    unlabelled: int
    held: int
    held_for: Mapping[str, int]
    filtered: int
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Deidentified:
    written: int
    held: int
    failed: int
    skipped: int
    """DICOMDIRs, and files such as labels that are plainly not images."""
    held_files: tuple[Problem, ...]
    problems: tuple[Problem, ...]
    key_file: Path


def check(folder: Folder | Location, *, progress: Progress = silent) -> Checked:
    """Read a folder as `datasets.add` would, and change nothing."""
    folder = as_folder(folder)
    problems, patients = list(folder.problems), set()
    labels: Counter[str] = Counter()
    holds: Counter[str] = Counter()
    for source, cleaned in batch.cleaned_sources(folder, Pseudonyms(new_key()), with_data=False):
        if isinstance(cleaned, Problem):
            problems.append(cleaned)
        else:
            patients.add(source.patient)
            labels[source.label] += 1
            holds[cleaned.hold] += 1
        progress(1)
    if not (folder.sources or problems):
        kind = "of that modality and view" if folder.filtered else "in it"
        problems.append(Problem(str(folder.root), f"There is no image {kind}."))
    images, unlabelled = labels.total(), labels.pop("", 0)
    del holds[""]
    return Checked(
        images=images,
        patients=len(patients),
        labels=dict(sorted(labels.items())),
        unlabelled=unlabelled,
        held=holds.total(),
        held_for=dict(holds),
        filtered=folder.filtered,
        problems=tuple(problems),
    )


def deidentify(
    source: Location,
    target: Location,
    *,
    key_file: Location | None = None,
    keep_private: Sequence[str] = (),
    with_held: bool = False,
    progress: Progress = silent,
) -> Deidentified:
    """Write pseudonymised copies of a folder's files. The same key gives the same pseudonyms."""
    source, target = Path(source), Path(target).resolve()
    key_file = Path(key_file or user_config_path("coprime") / "deid-key.json").resolve()
    if not source.is_dir():
        raise BadInput(f"{source} is not a folder.")
    if target.is_relative_to(source.resolve()) or source.resolve().is_relative_to(target):
        raise BadInput("The two folders must not be inside one another.")
    if key_file.is_relative_to(target):
        raise BadInput(
            f"The key would be in {target}, and whoever has it can link pseudonyms to patients.",
            hint="Name another place with --key-file.",
        )
    try:
        list(map(private_rule, keep_private))
    except ValueError as error:
        raise BadInput(str(error)) from None
    pseudonyms = Pseudonyms(ensure_key(key_file), tuple(keep_private))
    target.mkdir(mode=0o700, parents=True, exist_ok=True)

    counts: Counter[str] = Counter()
    told: dict[str, list[Problem]] = {"held": [], "failed": []}
    copy = partial(batch.copy_cleaned, source, target, pseudonyms, with_held)
    files = walk(source, told["failed"])
    for file, outcome, reason in in_processes(copy, files, lambda f: batch.size_of(source / f)):
        counts[outcome] += 1
        if outcome in told:
            told[outcome].append(Problem(file, reason))
        progress(1)
    held, failed = map(tuple, told.values())
    return Deidentified(
        counts["written"], len(held), len(failed), counts["skipped"], held, failed, key_file
    )
