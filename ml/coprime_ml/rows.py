"""Labelled features, and the fixed-point rows that a hospital seals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coprime_ml.features import Features, project, unit
from coprime_ml.spec import FeatureSpec

SCALE = 1 << 13
"""The integer that stands for a feature vector's length."""
LABEL_SCALE = SCALE // 4
"""The integer that stands for a label. It is small, so that the counts add 3% to the noise."""
# Beyond this a patient's label would round to a step or two, and the features to nothing.
MAX_IMAGES_PER_PATIENT = 100_000

Rows = NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class Examples:
    """One feature vector for each image, with its class and its patient as small integers."""

    spec: FeatureSpec
    features: Features
    labels: NDArray[np.intp]
    patients: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        """Join several hospitals' examples. Their patients stay apart."""
        if len({part.spec for part in parts}) != 1:
            raise ValueError("Only examples with the same feature spec can be pooled.")
        return cls(
            parts[0].spec,
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.patients * len(parts) + at for at, part in enumerate(parts)]),
        )

    def under(self, spec: FeatureSpec) -> Self:
        """Give examples that are not calibrated the centre and projection of this spec."""
        if self.spec != spec.raw:
            raise ValueError("Only the extractor's own vectors can be given a calibration.")
        return replace(self, spec=spec, features=project(spec, self.features))

    def weights(self) -> NDArray[np.float64]:
        """1/√(the patient's images) for each image, so that every patient counts once."""
        return 1 / np.sqrt(np.bincount(self.patients)[self.patients])

    def sealed(self) -> Features:
        """The vector that stands for each image in a blind study."""
        if not self.spec.averaged:
            return self.features
        pairs = self.patients * len(self.spec.classes) + self.labels
        distinct, groups = np.unique(pairs, return_inverse=True)
        sums = np.zeros((len(distinct), self.features.shape[1]), np.float32)
        np.add.at(sums, groups, self.features)
        return unit(sums)[groups]

    def rows(self) -> Rows:
        """Return `w·[x, c·onehot(label)]` in fixed point, within each patient's bound."""
        if len(self) and np.bincount(self.patients).max() > MAX_IMAGES_PER_PATIENT:
            raise ValueError(f"A patient has more than {MAX_IMAGES_PER_PATIENT:,} images.")
        if not (np.einsum("ij,ij->i", self.features, self.features) <= 1.001).all():
            raise ValueError("Feature vectors must be finite, and no longer than one.")
        dimension = self.features.shape[1]
        rows = np.zeros((len(self), dimension + len(self.spec.classes)), np.int16)
        # Everything rounds towards zero, and the features take the weight that the label really
        # got. The last factor absorbs the rounding error of a float32 unit vector.
        label = np.floor(LABEL_SCALE * self.weights())
        gain = (label * (SCALE / LABEL_SCALE) * (1 - 1e-5)).astype(np.float32)
        np.multiply(self.sealed(), gain[:, None], out=rows[:, :dimension], casting="unsafe")
        rows[np.arange(len(self)), dimension + self.labels] = label
        require_bound(rows[:, :dimension], self.patients, SCALE)
        require_bound(rows[:, dimension:], self.patients, LABEL_SCALE)
        return rows


def require_bound(rows: NDArray[Any], patients: NDArray[np.intp], length: int) -> None:
    """The privacy guarantee rests on this bound, so it is checked on the integers."""
    squares = np.einsum("ij,ij->i", rows, rows, dtype=np.int64)
    if (np.bincount(patients, squares) > length**2).any():
        raise ValueError("A patient's rows are longer than the privacy bound allows.")
