"""A sample of a folder's images, small and grey, to train on and to test on."""

import numpy as np
from PIL import Image

from coprime._files import open_picture
from coprime_ledger.errors import BadInput
from coprime_ml.papers import Pixels
from coprime_node.disk import Location
from coprime_node.intake.folder import read_folder

MIN_PATIENTS, TESTED = 10, 5
"""One patient in TESTED is kept for the test."""


def sample(folder: Location, side: int, most: int) -> tuple[Pixels, Pixels]:
    """No patient is on both sides. Files that cannot be read are passed over."""
    found, random = read_folder(folder, one_image_per_patient=True), np.random.default_rng(0)
    images: list[Pixels] = []
    owners: list[int] = []
    patients: dict[str, int] = {}
    for at in random.permutation(len(found.sources)):
        try:
            picture = open_picture(found.root / (source := found.sources[at]).file)
        except BadInput:
            continue
        images.append(np.asarray(picture.convert("L").resize((side, side), Image.Resampling.BOX)))
        owners.append(patients.setdefault(source.patient, len(patients)))
        if len(images) == most:
            break
    if len(patients) < MIN_PATIENTS:
        raise BadInput(
            f"{folder} gave images of {len(patients)} patients, and this needs {MIN_PATIENTS}.",
            hint="`coprime check` says what is left out. `coprime testnet phantoms` makes some.",
        )
    tested = np.array(owners) % TESTED == 0
    return np.stack(images)[~tested], np.stack(images)[tested]
