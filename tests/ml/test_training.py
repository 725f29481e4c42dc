"""Calibration and descent."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import membership
from benchmarks.rehearsal import blind, calibrate, descend
from coprime_ml import sums
from coprime_ml.advice import advise
from coprime_ml.calibration import Calibration, CalibrationSettings, calibration_rho, fit_spec
from coprime_ml.descent import Descent, DescentSettings
from coprime_ml.facts import Facts
from coprime_ml.features import unit
from coprime_ml.metrics import measure
from coprime_ml.privacy import MIN_EPSILON, RHO_UNIT, rho_of
from coprime_ml.rows import Examples
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import Layout, Statistics

SPEC = FeatureSpec.of("pixels", "abc")
RHO = rho_of(4)


def descent_of(facts):
    return Descent(facts, DescentSettings.default(facts))


def calibration_of(facts):
    return Calibration(facts, CalibrationSettings.default(facts))


def balanced(model, test):
    spec, head = model
    return measure(test.labels, head.probabilities(test.under(spec).features)).balanced_accuracy


@settings(max_examples=30)
@given(
    patients=st.sampled_from([0, 10, 170, 900, 5000, 400_000]),
    epsilon=st.sampled_from([MIN_EPSILON, 1, 4, 100]),
    parties=st.integers(3, 9),
    centred=st.booleans(),
)
def test_the_noise_of_all_but_one_party_keeps_all_rounds_within_the_studys_rho(
    patients, epsilon, parties, centred
):
    spec = SPEC.calibrated(np.zeros(SPEC.dimension)) if centred else SPEC
    facts = Facts(spec, patients, rho_of(epsilon), parties, (patients, 10, 0))
    own = replace(facts, spec=SPEC, rho=calibration_rho(facts))
    assert 0 < own.rho < facts.rho
    for algorithm, rho in (descent_of(facts), facts.rho), (calibration_of(own), own.rho):
        scales = [algorithm.party_noise(at + 1) for at in range(algorithm.rounds)]
        spent = RHO_UNIT * sum(sums.UNIT**2 / (2 * (parties - 1) * scale**2) for scale in scales)
        assert 0.999 * rho - algorithm.rounds <= spent <= rho


@settings(max_examples=25)
@given(
    images=st.sampled_from([1, 2, 40]),
    alike=st.booleans(),
    size=st.sampled_from([1e-23, 0.01, 1, 1e5]),
    seed=st.integers(0, 2**32),
)
def test_whatever_the_state_a_patient_moves_no_round_by_more_than_its_sensitivity(
    images, alike, size, seed
):
    random = np.random.default_rng(seed)
    descent = descent_of(Facts(SPEC, 5000, RHO, 3, (9, 90, 900)))
    state = {
        k: (size * random.normal(size=v.shape)).astype(v.dtype) for k, v in descent.start().items()
    }
    features = unit(random.normal(size=(images + 3, SPEC.dimension)).astype("f4"))
    labels = random.integers(0, 3, images + 3)
    if alike:
        features[3:], labels[3:] = features[3], labels[3]
    patients = np.r_[0, 2, 2, np.ones(images, int)]
    with_them = Examples(SPEC, features, labels, patients)
    without = Examples(SPEC, features[:3], labels[:3], patients[:3])
    for round_ in 1, descent.calibration.rounds, descent.rounds:
        moved = np.subtract(*(descent.contribute(round_, state, x) for x in (with_them, without)))
        # The other patients' parts may round the other way in a batch of another size.
        assert np.linalg.norm(moved) <= 1.0001 * sums.UNIT
        assert len(moved) == descent.size(round_)


def test_a_patient_counts_once_and_a_long_gradient_is_cut_to_the_bound_exactly():
    left, right = np.array([[3.0, 0], [0, 0.1], [0, 0.3]]), np.array([[1.0], [1], [1]])
    total = sums.clipped(left, right, np.array([5, 2, 2]))
    assert total / sums.UNIT == pytest.approx([1, 0.2], abs=1e-7)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: {},
        lambda state: state | {"more": np.zeros(1)},
        lambda state: state | {"centre": state["centre"][1:]},
        lambda state: state | {"weights": state["weights"].astype(int)},
        lambda state: state | {"weights": state["weights"] * np.nan},
        lambda state: state | {"centre": state["centre"] + 1e30},
    ],
)
def test_a_malformed_state_is_refused(damage, cohort):
    descent = descent_of(Facts(SPEC, 30, RHO))
    with pytest.raises(ValueError, match="state"):
        descent.contribute(descent.rounds, damage(descent.start()), cohort([1, 1, 1]))


def test_other_features_another_round_and_too_small_a_budget_are_refused(cohort):
    descent, data = descent_of(Facts(SPEC, 30, RHO)), cohort([1, 1, 1])
    with pytest.raises(ValueError, match="another feature spec"):
        descent.noised(1, descent.start(), replace(data, spec=FeatureSpec.of("pixels", "cba")))
    for round_ in 0, descent.rounds + 1:
        with pytest.raises(ValueError, match="no round"):
            descent.noised(round_, descent.start(), data)
    for rho, share in (3, 0.3), (RHO, 0):
        chosen = descent.settings.model_copy(update={"calibration_share": share})
        with pytest.raises(ValueError, match="too small"):
            Descent(Facts(SPEC, 30, rho), chosen)


def test_what_could_wrap_around_is_refused(cohort):
    descent = descent_of(Facts(SPEC, 30, 0, parties=1 << 20))
    descent.contribute(1, descent.start(), cohort([1, 1, 1]))
    with pytest.raises(OverflowError, match="room for 3 each"):
        descent.contribute(1, descent.start(), cohort([2, 1, 1]))


def test_how_patients_are_spread_over_hospitals_makes_no_difference(cohort):
    parts = [
        cohort(sizes, seed, images=2) for seed, sizes in enumerate([[9, 0, 0], [0, 9, 4], [0] * 3])
    ]
    chosen = DescentSettings.default(facts := Facts(SPEC, 20, 0)).model_copy(
        update={"steps": 3, "rate": 1}
    )
    descent = Descent(
        facts, chosen.model_copy(update={"calibration": CalibrationSettings(centre_rounds=2)})
    )
    apart, pooled = descent.rehearse(parts), descent.rehearse([Examples.pool(parts), None, None])
    assert apart["weights"] == pytest.approx(pooled["weights"], abs=1e-6)
    assert np.abs(apart["weights"]).max() > 0.01


def test_a_state_survives_being_saved_after_any_round(cohort, quick_noise):
    descent, data = descent_of(Facts(SPEC, 5000, RHO)), cohort([2, 2, 2])
    state = descent.start()
    for round_ in range(1, descent.calibration.rounds + 3):
        after = descent.absorb(round_, state, descent.noised(round_, state, data))
        state = safetensors.numpy.load(safetensors.numpy.save(after))
        assert all(np.array_equal(state[name], after[name]) for name in after)


@pytest.mark.parametrize("rho", [RHO, 0])
def test_descent_finds_classes_that_the_nearest_mean_confuses(rho, cohort, quick_noise):
    data, test = cohort([900, 250, 50]), cohort([100] * 3, seed=1)
    facts = Facts(SPEC, 1200, rho, counts=(900, 250, 50))
    (nearest,) = blind(replace(facts, rho=0), [data], ["nearest-mean"])
    assert balanced(nearest, test) < 0.85
    assert balanced(descend(facts, [data, None, None]), test) > 0.95


def test_calibration_rescues_a_small_blind_study(cohort, quick_noise):
    parts = [cohort([20] * 3, seed, nuisance=0.03) for seed in range(3)]
    test, facts = cohort([100] * 3, seed=9, nuisance=0.03), Facts(SPEC, 180, RHO)
    after = calibrate(facts, parts)
    assert not Layout.default(after).moments
    raw, calibrated = (
        np.mean([balanced(*blind(f, parts), test) for _ in range(9)]) for f in (facts, after)
    )
    assert calibrated > raw + 0.15


def test_an_averaged_patient_is_sealed_at_full_length_in_each_of_their_classes():
    spec = SPEC.calibrated(np.zeros(SPEC.dimension)).model_copy(update={"averaged": True})
    features = np.eye(3, SPEC.dimension, dtype="f4")
    patient = Examples(spec, features, np.array([0, 0, 1]), np.zeros(3, int))
    expected = np.array([[2**0.5, 2**0.5, 0], [0, 0, 1], [0, 0, 0]]) / 3
    assert Statistics.of_rows(patient).sums[:, :3] == pytest.approx(expected, abs=2e-3)


def test_a_large_cohort_gets_a_projection_and_second_moments(cohort, quick_noise):
    parts, test = [cohort([300] * 3, seed) for seed in range(3)], cohort([100] * 3, seed=9)
    facts = Facts(SPEC, 2700, RHO)
    after = calibrate(facts, parts)
    assert after.spec.dimension < SPEC.dimension
    rare = calibrate(replace(facts, counts=(2650, 30, 20)), parts)
    assert (rare.spec.dimension, Layout.default(rare).moments) == (SPEC.dimension, False)
    assert balanced(*blind(facts, parts), test) < 0.85
    assert balanced(*blind(after, parts), test) > 0.95


def test_a_spec_fitted_on_reference_images_serves_both_methods(cohort, quick_noise):
    spec = fit_spec(SPEC, cohort([40] * 3, seed=5).features, directions=8)
    data, test = cohort([150] * 3), cohort([100] * 3, seed=9)
    facts, nobody = Facts(spec, 450, RHO), cohort([0] * 3)
    assert balanced(*blind(facts, [data, nobody, nobody]), test) > 0.9
    model = descend(facts, [data.under(spec), None, None])
    assert model[0] == spec
    assert balanced(model, test) > 0.95
    with pytest.raises(ValueError, match="too few"):
        fit_spec(SPEC, data.features[:8], directions=8)


@pytest.mark.parametrize("method", ["blind", "descent"])
def test_planted_patients_show_in_an_exact_release_and_within_bounds_in_a_private_one(
    method, cohort
):
    def area(rho, releases):
        data = cohort([10] * 3)
        guesses = [membership.guess(method, rho, data, 60, seed) for seed in range(releases)]
        return membership.area(*np.hstack(guesses))

    # The noise is OpenDP's own. Over 180 guesses the area is 0.68, give or take 0.04.
    assert area(RHO, 3) < membership.ALLOWED_AUC + 0.15
    assert area(0, 1) > 0.99


def test_advice_follows_the_cohort():
    small, large = advise(Facts(SPEC, 170, RHO)), advise(Facts(SPEC, 5000, RHO))
    rare = advise(Facts(SPEC, 5000, RHO, counts=(4900, 90, 10)))
    assert (small.method, small.worthwhile) == ("federated", True)
    assert large.expected("blind") > small.expected("blind") > 1 / 3
    assert rare.losses["federated"] > 5 * large.losses["federated"]
    assert not advise(Facts(SPEC, 20, RHO)).worthwhile
    exact = advise(Facts(SPEC, 20, 0))
    assert (exact.method, exact.expected("blind", 0.8)) == ("blind", 0.8)
