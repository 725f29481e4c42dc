import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from coprime_ml.features import unit
from coprime_ml.privacy import RHO_UNIT, epsilon_of, noise, party_scale, rho_of
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import OPENED_MULTIPLE, Layout, Statistics

SPEC = FeatureSpec.of("pixels", ["a", "b", "c"])


@given(
    images=st.integers(1, 200),
    dimension=st.integers(1, 64),
    alike=st.booleans(),
    moments=st.booleans(),
    private=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_no_patient_moves_a_release_by_more_than_its_sensitivity(
    images, dimension, alike, moments, private, seed
):
    random = np.random.default_rng(seed)
    distinct = 1 if alike else images
    vectors = np.array([unit(v) for v in random.normal(size=(distinct, dimension)).astype("f4")])
    features = np.resize(vectors, (images, dimension))
    labels = np.resize(random.integers(0, 3, distinct), images)
    patient = Examples(SPEC, features, labels, np.zeros(images, int))
    layout = Layout(dimension, 3, moments, private)
    opened = OPENED_MULTIPLE * Statistics.of_rows(patient, layout).entries
    squared = sum(int(entry) ** 2 for entry in opened)
    assert squared <= layout.squared_sensitivity
    # Identical images are the worst case, so the bound wastes no noise.
    assert (
        (moments and not private)
        or not alike
        or squared > (0.6 if moments else 0.9) * layout.squared_sensitivity
    )


@pytest.mark.parametrize("value", [1.01, 1.0004, np.nan, np.inf])
def test_features_beyond_the_bound_are_refused(value):
    with pytest.raises(ValueError, match="longer than"):
        Examples(SPEC, np.array([[value]], "f4"), np.array([0]), np.array([0])).rows()


@pytest.mark.parametrize("epsilon", [0.5, 4, 8])
def test_the_accounting_claims_no_more_than_a_gaussian_gives(epsilon):
    rho = rho_of(epsilon)
    assert epsilon_of(rho) <= epsilon < epsilon_of(rho + 1)
    mu = math.sqrt(2 * rho / RHO_UNIT)

    def delta(e):
        return stats.norm.cdf(mu / 2 - e / mu) - math.exp(e) * stats.norm.cdf(-mu / 2 - e / mu)

    assert 0.85 * epsilon < optimize.brentq(lambda e: delta(e) - 1e-5, 0, 20) <= epsilon


def test_the_default_budget_covers_three_default_studies_and_not_four():
    assert 3 * rho_of(4) <= rho_of(8) < 4 * rho_of(4)


@pytest.mark.parametrize("parties", [3, 5])
def test_the_noise_of_all_but_one_party_is_enough(parties):
    sensitivity, rho = 1 << 25, rho_of(4)
    variance = (parties - 1) * party_scale(sensitivity**2, rho, parties) ** 2
    assert 0.9999 * rho <= RHO_UNIT * sensitivity**2 / (2 * variance) <= rho


def test_noise_is_never_drawn_from_a_seed():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append(noise(20, 1 << 20).tolist())
    assert draws[0] != draws[1]
