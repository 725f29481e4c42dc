"""A calibration from public reference images, which costs no patient any privacy."""

from pathlib import Path

import numpy as np

from coprime._arguments import checked, feature_spec
from coprime.proposal import USUAL_FEATURES
from coprime_ledger.errors import BadInput
from coprime_ml.calibration import DIRECTIONS, fit_spec
from coprime_ml.features import Features
from coprime_ml.spec import extractor
from coprime_node.disk import Location, write_atomically
from coprime_node.intake import images
from coprime_node.intake.labels import Problem
from coprime_node.intake.tree import may_be_image, walk
from coprime_node.parallel import Progress, in_threads, silent
from coprime_node.studies.examples import prepare


def fit_calibration(
    folder: Location,
    path: Location,
    *,
    features: str = USUAL_FEATURES["calibration"],
    directions: int = DIRECTIONS,
    progress: Progress = silent,
) -> tuple[int, tuple[Problem, ...]]:
    """Write a file for `calibration=`. Returns how many images it took, and those it could not.

    Every member sees the images' mean and main directions, so they must be public ones.
    """
    # A study that takes the calibration brings its own classes.
    spec = feature_spec(features, ["first", "second"])
    root = Path(folder)
    problems = list[Problem]()
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    extract = prepare(extractor(spec.extractor))

    def vectors(file: str) -> list[Features]:
        try:
            return list(map(extract, images.frames(images.read_file(root / file), spec.slices)))
        except BadInput as error:
            problems.append(Problem(file, str(error)))
            return []

    found = []
    for each in in_threads(vectors, filter(may_be_image, walk(root, problems))):
        found += each
        progress(1)
    with checked():
        fitted = fit_spec(spec, np.array(found), directions)
    write_atomically(Path(path), fitted.model_dump_json().encode(), 0o644)
    return len(found), tuple(problems)
