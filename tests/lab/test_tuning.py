from dataclasses import replace

import numpy as np
import pytest

import coprime
from coprime_ml.search import TUNERS, search
from coprime_ml.spec import FeatureSpec
from coprime_ml.tunable import split


def bowl(point):
    return float(((point - 0.3) ** 2).sum())


def examples(patients):
    """Three images of each patient, whose class shifts one feature."""
    owners = np.arange(patients).repeat(3)
    features = np.random.default_rng(patients).normal(0, 0.04, (len(owners), 576)).astype("f4")
    features[:, 0] += 0.5 * (owners % 2)
    return coprime.Examples(FeatureSpec.of("pixels", ["a", "b"]), features, owners % 2, owners)


@pytest.mark.parametrize("name", TUNERS)
@pytest.mark.parametrize("evaluations", [1, 20])
def test_a_tuner_spends_exactly_its_evaluations_within_the_cube(name, evaluations):
    tried = []
    found = search(TUNERS[name], lambda p: tried.append(p.copy()) or bowl(p), 5, evaluations, 0)
    assert len(tried) == evaluations
    assert 0 <= np.min(tried) <= np.max(tried) <= 1
    assert found.loss == bowl(found.point) == min(map(bowl, tried))


@pytest.mark.parametrize("name", ["salp", "giraffe"])
def test_a_swarm_beats_random_search_on_a_smooth_bowl(name):
    ours, random = (
        np.mean([search(TUNERS[tuner], bowl, 5, 240, seed).loss for seed in range(8)])
        for tuner in (name, "random")
    )
    assert ours < random / 2


def test_no_patient_both_fits_and_validates():
    fitted, aside = split(whole := examples(40), 0)
    assert not set(fitted.patients) & set(aside.patients)
    assert (len(fitted) + len(aside), np.bincount(aside.labels).tolist()) == (len(whole), [15, 15])
    with pytest.raises(coprime.BadInput, match="two training patients"):
        coprime.tune(examples(3))


def test_the_held_out_patients_choose_nothing():
    train, held_out = examples(60), examples(20)
    right, wrong = (
        coprime.tune(train, test, evaluations=8, seeds=1)
        for test in (held_out, replace(held_out, labels=1 - held_out.labels))
    )
    assert right.settings == wrong.settings
    assert wrong.tuned.accuracy < 0.1 < 0.9 < right.tuned.accuracy


def test_a_hospital_tunes_on_its_own_dataset(run, members, scans):
    members.hospitals[0].datasets.add(scans, "heads")
    command = "model tune heads --home hospital-1 --features pixels --evaluations 12 --seeds 2"
    tuned = run(f"{command} --out model --json")
    assert [tuner["name"] for tuner in tuned["tuners"]] == ["salp", "giraffe", "random"]
    assert all(0 < tuner["loss"] < 1 for tuner in tuned["tuners"])
    held_out = members.hospitals[0].datasets.examples("heads", "test", features="pixels")
    assert coprime.Model.load("model").evaluate(held_out).accuracy == tuned["tuned"]["accuracy"]
    assert "exists" in run(f"{command} --out model", status=1)
