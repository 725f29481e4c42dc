import numpy as np
import pytest

from coprime_ml import rounds
from coprime_ml.features import unit
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec


@pytest.fixture
def quick_noise(monkeypatch):
    """Seeded noise of the same scale. OpenDP's is far slower, and has its own tests."""
    random = np.random.default_rng(0)
    monkeypatch.setattr(
        rounds, "noise", lambda size, scale: random.normal(0, scale, size).astype(int)
    )


@pytest.fixture
def cohort():
    """Like a backbone's features: mostly a common part, and classes hidden under a few big axes."""
    spec = FeatureSpec.of("pixels", "abc")
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(spec.dimension, 8)))[0].T

    def make(sizes, seed=0, images=1, nuisance=0.1):
        random = np.random.default_rng(seed)
        labels = np.repeat(np.arange(3), np.multiply(sizes, images))
        mixed = axes[1:4] + axes[4:7]
        points = (
            axes[0] + 0.07 * mixed[labels] + random.normal(0, nuisance, (len(labels), 4)) @ axes[4:]
        )
        points += random.normal(0, 0.006, points.shape)
        return Examples(spec, unit(points.astype("f4")), labels, np.arange(len(labels)) // images)

    return make
