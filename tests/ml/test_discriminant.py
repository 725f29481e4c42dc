import numpy as np
import pytest
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestCentroid

from coprime_ml.discriminant import solve
from coprime_ml.metrics import measure
from coprime_ml.rows import LABEL_SCALE, SCALE, Examples
from coprime_ml.spec import FeatureSpec
from coprime_ml.statistics import Layout, Statistics

SPEC = FeatureSpec.of("pixels", ["a", "b", "c"])


def clouds(sizes, dimension=20, spread=0.6):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(3), sizes)
    points = np.eye(3, dimension)[labels] + random.normal(0, spread, (len(labels), dimension))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Examples(SPEC, points.astype("f4"), labels, np.arange(len(labels)))


def test_it_is_scikit_learns_shrunk_discriminant():
    examples = clouds([200, 90, 40])
    reference = LinearDiscriminantAnalysis("lsqr", shrinkage=20 / (20 + 16 * 330))
    expected = reference.fit(examples.features, examples.labels).predict_proba(examples.features)
    for statistics in Statistics.of_floats(examples), Statistics.of_rows(examples):
        assert solve(statistics).probabilities(examples.features) == pytest.approx(
            expected, abs=2e-3
        )


@pytest.mark.parametrize(
    ("head", "reference"),
    [
        (
            "balanced",
            lambda x, y: (
                LinearDiscriminantAnalysis().fit(x, y).decision_function(x) - np.log(np.bincount(y))
            ),
        ),
        ("nearest-mean", lambda x, y: np.eye(3)[NearestCentroid().fit(x, y).predict(x)]),
        ("ridge", lambda x, y: LinearRegression().fit(x, np.eye(3)[y]).predict(x)),
    ],
)
def test_other_heads_come_from_the_same_statistics(head, reference):
    examples = clouds([900, 400, 100])
    statistics, x = Statistics.of_rows(examples), examples.features
    found = solve(statistics, head=head).probabilities(x).argmax(axis=1)
    assert np.mean(found == reference(x, examples.labels).argmax(axis=1)) > 0.997
    assert np.mean(found == solve(statistics).probabilities(x).argmax(axis=1)) < 0.99


def test_a_head_can_choose_among_some_of_the_classes():
    examples = clouds([50, 50, 50])
    statistics = Statistics.of_rows(examples)
    kept = solve(statistics).probabilities(examples.features) * [1, 0, 1]
    found = solve(statistics, classes=[2, 0]).probabilities(examples.features)
    assert found == pytest.approx(kept / kept.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    "choice", [{"head": "forest"}, {"head": "ridge"}, {"classes": [1]}, {"classes": [0, 3]}]
)
def test_a_head_that_cannot_be_solved_is_refused(choice):
    with pytest.raises(ValueError, match=r"Choose|second moments"):
        solve(Statistics.of_rows(clouds([5] * 3), Layout(20, 3, False)), **choice)


def test_a_patient_counts_once_however_many_images_they_have():
    once = clouds([5, 5, 5])
    again = np.r_[np.arange(15), np.zeros(40, int)]
    often = Examples(SPEC, once.features[again], once.labels[again], once.patients[again])
    assert Statistics.of_floats(often).entries == pytest.approx(Statistics.of_floats(once).entries)


def test_pooling_keeps_hospitals_patients_apart():
    assert len(set(Examples.pool([clouds([2, 2, 2])] * 3).patients)) == 18


def test_a_class_that_nobody_has_is_never_predicted_and_shifts_no_other():
    examples = clouds([50, 0, 50], spread=0.1)
    probabilities = solve(Statistics.of_rows(examples)).probabilities(examples.features)
    assert np.array_equal(probabilities.argmax(axis=1), examples.labels)
    assert not probabilities[:, 1].any()


def test_noise_does_not_bury_the_rarest_class():
    examples, layout = clouds([600, 600, 20], dimension=512, spread=0.03), Layout(512, 3, False)
    noise = 1.5 * SCALE * LABEL_SCALE
    entries = Statistics.of_rows(examples).entries[: layout.size]
    noised = entries + np.random.default_rng(1).normal(0, noise, layout.size)
    head = solve(Statistics(layout, noised), noise)
    assert measure(examples.labels, head.probabilities(examples.features)).balanced_accuracy > 0.9


def test_with_nothing_above_the_noise_every_class_is_equally_likely():
    head = solve(Statistics(Layout(4, 2, False), np.full(10, -5)), noise=1e6)
    assert head.probabilities(np.eye(4, dtype="f4")).tolist() == [[0.5, 0.5]] * 4


def test_metrics_are_scikit_learns_ties_included():
    random = np.random.default_rng(0)
    labels, votes = random.choice(3, 300, p=[0.6, 0.3, 0.1]), random.integers(1, 5, (300, 3))
    scores = votes / votes.sum(axis=1, keepdims=True)
    found = measure(labels, scores)
    assert found.accuracy == metrics.accuracy_score(labels, scores.argmax(1))
    balanced = metrics.balanced_accuracy_score(labels, scores.argmax(1))
    assert found.balanced_accuracy == pytest.approx(balanced)
    assert found.auc == pytest.approx(metrics.roc_auc_score(labels, scores, multi_class="ovr"))
    assert measure(np.zeros(300, int), scores).auc is None
