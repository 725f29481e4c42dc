"""Metrics at home, their plots, and validation at several sites."""

import io
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from sklearn import metrics

from coprime_ml import plots
from coprime_ml.facts import Facts
from coprime_ml.metrics import evaluate
from coprime_ml.privacy import RHO_UNIT, rho_of
from coprime_ml.spec import FeatureSpec
from coprime_ml.validation import Predictions, Validation, ValidationSettings

SPEC = FeatureSpec.of("pixels", "abc")


def predictions(sizes, site=0, skills=(2,)):
    random, labels = np.random.default_rng(site), np.repeat(np.arange(3), sizes)
    odds = np.exp([s * np.eye(3)[labels] + random.normal(0, 1.3, (len(labels), 3)) for s in skills])
    return Predictions(site, labels, np.arange(len(labels)), odds / odds.sum(2, keepdims=True))


def at_home(found):
    return evaluate(found.labels, found.probabilities[0], found.patients)


def repeated(found, images):
    return Predictions(
        found.site, found.labels[images], found.patients[images], found.probabilities[:, images]
    )


def validation(rho, sites, models=1, patients=1000):
    facts = Facts(SPEC, patients, rho)
    return Validation(facts, ValidationSettings.default(facts), sites, models)


def test_each_classs_figures_are_scikit_learns():
    data = predictions([120, 60, 20])
    found, scores = at_home(data), data.probabilities[0]
    assert np.array_equal(found.confusion, metrics.confusion_matrix(data.labels, scores.argmax(1)))
    for k in range(3):
        truth, said = data.labels == k, scores.argmax(1) == k
        assert found.sensitivity[k].value == pytest.approx(metrics.recall_score(truth, said))
        assert found.specificity[k].value == pytest.approx(metrics.recall_score(~truth, ~said))
        assert found.class_auc[k].value == pytest.approx(metrics.roc_auc_score(truth, scores[:, k]))


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    found = at_home(repeated(predictions([50] * 3), np.arange(150).repeat(9))).accuracy
    binomial = 2 * 1.96 * math.sqrt(found.value * (1 - found.value) / 150)
    assert found.high - found.low == pytest.approx(binomial, rel=0.15)


def test_no_errors_in_a_few_patients_is_not_certainty_and_a_missing_class_has_no_figure():
    found = at_home(predictions([10, 0, 30], skills=[50]))
    assert (found.sensitivity[0].low, found.sensitivity[0].high) == (
        pytest.approx(0.69, abs=0.01),
        1,
    )
    assert (found.sensitivity[1], found.class_auc[1]) == (None, None)
    assert found.balanced_accuracy.value == 1


def test_class_names_stay_text_in_plots():
    names, data = [r"$\frac{$", "_hidden", "a & <b>"], predictions([9, 9, 9])
    figures = (
        plots.roc(names, data.labels, data.probabilities[0]),
        plots.confusion(names, at_home(data)),
    )
    for figure in figures:
        with rc_context({"svg.fonttype": "none"}):
            figure.savefig(drawn := io.StringIO(), format="svg")
        assert all(name in drawn.getvalue() for name in (*names[:2], "a &amp; &lt;b&gt;"))


def test_an_exact_validation_gives_each_sites_figures_and_the_pooled_ones():
    sites = [predictions([80, 40, 0], 0, (3, 1)), predictions([10, 50, 70], 1, (3, 1))]
    study = validation(0, sites=2, models=2)
    # However many images a patient has, they count once.
    often = repeated(sites[0], np.r_[np.arange(120), np.zeros(63, int)])
    for model, found in enumerate(study.result(study.rehearse([sites[1], None, often]))):
        labels = [site.labels for site in sites]
        scores = [site.probabilities[model] for site in sites]
        for got, truth, chances in zip(
            (*found.sites, found.pooled),
            (*labels, np.concatenate(labels)),
            (*scores, np.concatenate(scores)),
            strict=True,
        ):
            assert got.patients == len(truth)
            assert (
                got.accuracy.low
                == got.accuracy.high
                == pytest.approx(np.mean(chances.argmax(1) == truth))
            )
            area = metrics.roc_auc_score(truth == 0, chances[:, 0])
            assert got.class_auc[0].value == pytest.approx(area, abs=0.005)
        assert found.sites[0].sensitivity[2] is None


def test_a_private_validations_intervals_cover_the_exact_figures(quick_noise, monkeypatch):
    monkeypatch.setattr("coprime_ml.validation.RESAMPLES", 150)
    site, exact, private = predictions([300, 200, 0]), validation(0, 1), validation(rho_of(4), 1)
    truth = exact.result(exact.rehearse([site]))[0].pooled
    draws = [private.result(private.rehearse([site, None, None]))[0].pooled for _ in range(12)]
    for name in "accuracy", "balanced_accuracy", "auc":
        intervals, value = [getattr(draw, name) for draw in draws], getattr(truth, name).value
        assert sum(x.low <= value <= x.high for x in intervals) >= 10
        assert all(0 < x.high - x.low < 0.25 for x in intervals)
    assert all(draw.sensitivity[2] is None for draw in draws)


@given(images=st.integers(1, 50), models=st.integers(1, 4), alike=st.booleans())
def test_a_validations_noise_covers_one_patient(images, models, alike):
    study, rho = validation(rho_of(4), 3, models), rho_of(4)
    data = repeated(predictions([20] * 3, 1, [2] * models), np.arange(images) * (not alike))
    reply = study.contribute(1, study.start(), replace(data, patients=np.zeros(images, int)))
    spent = RHO_UNIT * int(reply @ reply) / (2 * 2 * study.party_noise(1) ** 2)
    assert 0.999 * rho * alike <= spent <= rho
    assert not reply.reshape(3, -1)[[0, 2]].any()


def test_a_validation_refuses_another_slot_or_number_of_models():
    study = validation(0, sites=2)
    with pytest.raises(ValueError, match="no slot 2"):
        study.contribute(1, study.start(), predictions([1] * 3, site=2))
    with pytest.raises(ValueError, match="1 models"):
        study.contribute(1, study.start(), predictions([1] * 3, skills=(1, 2)))
    with pytest.raises(ValueError, match="not 99"):
        validation(0, 2, models=99)
