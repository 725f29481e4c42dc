"""Most of these train a small network that a made-up package adds through the entry point."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from coprime_ml.discriminant import Discriminant
from coprime_ml.networks import architectures, averaging
from coprime_ml.networks.images import PIXEL_RING, Images, prepare
from coprime_ml.networks.recipe import Recipe
from coprime_ml.spec import EXTRACTORS
from coprime_ml.statistics import RING
from coprime_node.studies import examples
from coprime_node.studies.weights import pretrained

torch = pytest.importorskip("torch")

from coprime_ml.networks.augmentation import augment  # noqa: E402
from coprime_ml.networks.model import HEAD_GAIN  # noqa: E402
from coprime_ml.networks.network import Network  # noqa: E402
from coprime_ml.networks.training import Training  # noqa: E402

CLASSES = "across", "down", "checked"

PACKAGE = """
from dataclasses import replace
from torch import nn
from coprime import Architecture
from coprime_ml.networks.wavelet import FuzzyWavelet

passes = []

def body():
    layers = nn.Conv2d(3, 12, 5, 4), nn.BatchNorm2d(12), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    made = nn.Sequential(*layers, nn.Flatten())
    made.register_forward_hook(lambda _, inputs, features: passes.append(len(features)))
    return made

SMALL = Architecture(body, dimension=12, side=32, rounds=3, learning_rate=0.1, batch=8)
FROZEN = replace(SMALL, head=FuzzyWavelet, frozen=True, repository="a/b", weights="0" * 64)
"""


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "site_networks.py").write_text(PACKAGE)
    (folder / "site_networks-1.dist-info").mkdir()
    (folder / "site_networks-1.dist-info/METADATA").write_text("Name: site-networks\nVersion: 1\n")
    (folder / "site_networks-1.dist-info/entry_points.txt").write_text(
        "[coprime.architectures]\nsmall = site_networks:SMALL\nfrozen = site_networks:FROZEN\n"
        "resnet18 = site_networks:SMALL\nwrong = site_networks:body\nbroken = nowhere:SMALL\n"
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield
    torch.set_num_threads(threads)


def picture(label, rng, side=96):
    y, x = np.mgrid[:side, :side] * 2 * np.pi * 6 / side + rng.uniform(0, 7, (2, 1, 1))
    wave = (np.sin(y), np.sin(x), np.sin(x) * np.sin(y))[label]
    return Image.fromarray(np.where(wave > 0, 220, 60).astype(np.uint8))


def hospital(recipe, counts, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(len(counts)).repeat(counts)
    pixels = np.array([prepare(recipe, picture(label, rng)) for label in labels])
    return Images(pixels, labels, np.arange(len(labels)))


def accuracy(recipe, state, weights=None):
    unseen = hospital(recipe, [8, 8, 8], seed=99)
    answers = Network(recipe, state, weights).probabilities(unseen.pixels)
    return (answers.argmax(axis=1) == unseen.labels).mean()


def counted(recipe, parties):
    """A study, and its state after the first round."""
    training = Training(recipe, len(parties))
    state = training.start()
    return training, training.absorb(1, state, sum(training.noised(1, state, p) for p in parties))


def assert_survives_saving_and_export(network, pixels):
    answers = network.probabilities(pixels)
    assert np.ptp(answers, axis=0).max() > 1e-3
    saved = safetensors.numpy.load(safetensors.numpy.save(network.arrays()))
    assert np.array_equal(Network(network.recipe, saved).probabilities(pixels), answers)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network.onnx(), options)
    assert session.run(["probabilities"], {"images": pixels})[0] == pytest.approx(answers, abs=2e-4)


def test_recipes_and_images_need_no_torch():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from coprime_ml.networks import architectures, averaging, images, recipe\n"
        "for name in architectures.names(): images.shape(recipe.Recipe.of(name, 'ab'))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_package_adds_architectures_but_replaces_none():
    assert architectures.names().count("resnet18") == architectures.names().count("small") == 1
    assert architectures.architecture("resnet18").dimension == 512
    for name, fault in ("wrong", "not an Arch"), ("broken", "nowhere"), ("absent", "Choose from"):
        with pytest.raises(ValueError, match=fault):
            Recipe.of(name, CLASSES)


@pytest.mark.parametrize(
    ("name", "changes", "fault"),
    [
        ("resnet18", {"rounds": 10**6}, "rounds"),
        ("resnet18", {"learning_rate": float("nan")}, "learning_rate"),
        ("resnet18", {"side": 600}, "at most 11 images"),
        ("resnet18", {"architecture": "os:system"}, "architecture"),
        ("resnet18", {"repository": "../../etc"}, "repository"),
        ("resnet18", {"classes": ["a", "a"]}, "twice"),
        ("resnet18", {"strategy": "fedprox"}, "proximal"),
        ("resnet18", {"code": "print()"}, "code"),
        ("cryptodl", {"side": 40}, "at least 64"),
        ("cryptodl", {"warm_start": "solved"}, "head of its own"),
        ("inception-v3-fuzzy-wavelet", {"repository": "some/other"}, "frozen"),
    ],
)
def test_a_recipe_from_another_member_is_checked(name, changes, fault):
    with pytest.raises(ValueError, match=fault):
        Recipe(**Recipe.of(name, CLASSES).model_dump() | changes).installed()


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox"])
def test_hospitals_that_each_lack_a_class_learn_them_all(strategy):
    recipe = Recipe.of("small", CLASSES, images=500, strategy=strategy)
    mixes = [12, 12, 0], [0, 12, 12], [12, 0, 12], [1, 0, 0]
    parties = [*(hospital(recipe, mix, seed) for seed, mix in enumerate(mixes)), None]
    training = Training(recipe, len(parties))
    state = training.rehearse(parties)
    assert accuracy(recipe, training.start()) < 0.7
    assert accuracy(recipe, state) == 1
    assert state["counts"].tolist() == [25, 24, 24]
    assert_survives_saving_and_export(Network(recipe, state), parties[0].pixels)


def test_a_round_gives_the_plain_weighted_mean_and_pools_batch_norm():
    recipe = Recipe.of("small", CLASSES)
    parties = [hospital(recipe, mix) for mix in ([30, 9, 0], [2, 3, 4], [0, 0, 17])]
    training, state = counted(recipe, parties)
    stored = safetensors.numpy.load(safetensors.numpy.save(state))
    total = sum(training.noised(2, stored, party) for party in parties)
    after = training.absorb(2, state, RING.to_signed(RING.from_signed(total)))

    models = [training.train(2, state, party) for party in parties]

    def mean(value):
        return np.average([value(model) for model in models], 0, [39.0, 9.0, 17.0])

    plain = {name: mean(lambda model, name=name: model[name]) for name in models[0]}
    spread = mean(lambda model: (model["body.1.running_mean"] - plain["body.1.running_mean"]) ** 2)
    assert spread.max() > 1e-4
    plain["body.1.running_var"] += spread
    # The hospitals took 5, 2 and 3 steps.
    plain["body.1.num_batches_tracked"] = 4
    for name, expected in plain.items():
        assert (after[name].dtype, after[name].shape) == (state[name].dtype, state[name].shape)
        assert after[name] == pytest.approx(expected, abs=averaging.STEP, rel=2**-23), name


@given(st.lists(st.integers(1, 10**9), min_size=3, max_size=40), st.integers(0, 99))
def test_the_fixed_point_mean_is_within_a_step_for_any_roster(counts, seed):
    rng, parties = np.random.default_rng(seed), len(counts)
    before, afters = {"w": rng.normal(size=50)}, rng.normal(0, 100, (parties, 50))
    replies = np.empty((parties, 50), np.int64)
    for count, after, reply in zip(counts, afters, replies, strict=True):
        averaging.encode(before, {"w": after}, count / sum(counts), parties, reply)
    found = averaging.decode(before, replies.sum(axis=0), parties)["w"]
    assert np.abs(found - np.average(afters, 0, counts)).max() <= averaging.STEP


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 2e6, -2e6])
def test_a_change_that_the_ring_cannot_hold_is_refused(value):
    size = 3 * averaging.TILE - 5
    before, reply = {"w": np.zeros(size, np.float32)}, np.empty(size, np.int64)
    after = {"w": np.linspace(-1.8e6, 1.8e6, size, dtype=np.float32)}
    averaging.encode(before, after, 1, 3, reply)
    assert 3 * np.abs(reply).max() <= RING.capacity
    assert averaging.decode(before, reply, 3)["w"] == pytest.approx(after["w"], abs=1e-7)
    after["w"][-1] = value
    with pytest.raises(OverflowError, match=r"change to w is (too large|not finite)"):
        averaging.encode(before, after, 1, 3, reply)


@pytest.mark.parametrize(("warm_start", "parties"), [("none", 1 << 46), ("solved", 1 << 24)])
def test_counts_that_the_ring_cannot_hold_are_refused(warm_start, parties):
    recipe = Recipe.of("small", CLASSES, warm_start=warm_start)
    training = Training(recipe, parties)
    with pytest.raises(OverflowError, match=r"number of \w+ is too large"):
        training.contribute(1, training.start(), hospital(recipe, [9, 1, 1]))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"head.bias": None}, "lacks 'head.bias'"),
        ({"more": np.zeros(1)}, "extra 'more'"),
        ({"head.bias": np.zeros(4, np.float32)}, "shaped"),
        ({"head.bias": np.zeros(3, np.int32)}, "float32"),
        ({"head.bias": np.full(3, np.nan, np.float32)}, "cannot have"),
        ({"body.1.running_var": np.full(12, -1, np.float32)}, "cannot have"),
        ({"counts": np.array([1, 9, 9])}, "counts"),
        ({"counts": np.full(3, 1 << 62)}, "counts"),
    ],
)
def test_a_malformed_state_is_refused(changes, fault):
    recipe = Recipe.of("small", CLASSES)
    data = hospital(recipe, [2, 2, 2])
    training, state = counted(recipe, [data] * 3)
    state = {name: array for name, array in (state | changes).items() if array is not None}
    with pytest.raises(ValueError, match=fault):
        training.contribute(2, state, data)


def test_other_images_labels_or_rounds_than_the_studys_are_refused():
    recipe = Recipe.of("small", CLASSES)
    data = hospital(recipe, [2, 2, 2])
    training, state = counted(recipe, [data] * 3)
    with pytest.raises(ValueError, match="images of round 1"):
        training.absorb(2, state, 2 * training.contribute(2, state, data))
    with pytest.raises(ValueError, match="no round 5"):
        training.contribute(5, state, data)
    with pytest.raises(ValueError, match="label"):
        training.contribute(2, state, replace(data, labels=data.labels + 1))
    with pytest.raises(ValueError, match="Prepare them"):
        training.contribute(2, state, replace(data, pixels=data.pixels[:, 1:]))
    with pytest.raises(ValueError, match="any images"):
        training.rehearse([None] * 3)


def test_fedprox_keeps_a_hospital_nearer_to_the_shared_model():
    def drift(**changes):
        recipe = Recipe.of("small", CLASSES, epochs=5, **changes)
        data = hospital(recipe, [8, 8, 8])
        training, state = counted(recipe, [data] * 3)
        after = training.train(2, state, data)
        return np.linalg.norm(after["body.0.weight"] - state["body.0.weight"])

    assert drift(strategy="fedprox", proximal=100) < drift() / 3


@pytest.mark.parametrize(("balance", "common"), [(0, 0.9), (1, 0.5)])
def test_class_weights_come_from_the_whole_cohort(balance, common):
    """The images say nothing, so the network can only learn how likely each class is."""
    settings = {"rounds": 12, "epochs": 3, "batch": 64, "learning_rate": 0.1, "augment": False}
    recipe = Recipe.of("small", "ab", balance=balance, batch_norm="frozen", **settings)
    blank = np.zeros((40, 32, 32, 3), np.uint8)
    parties = [Images(blank, (np.arange(40) < n).astype(int), np.arange(40)) for n in (3, 4, 5)]
    state = Training(recipe, 3).rehearse(parties)
    assert Network(recipe, state).probabilities(blank)[0, 0] == pytest.approx(common, abs=0.05)
    assert not state["body.1.running_mean"].any()


def test_the_first_round_solves_the_head_and_never_predicts_a_class_that_nobody_has():
    recipe = Recipe.of("small", [*CLASSES, "unseen"], warm_start="solved", batch_norm="frozen")
    parties = [hospital(recipe, mix) for mix in ([12, 0, 0], [0, 12, 0], [0, 0, 12])]
    training, state = counted(recipe, parties)
    assert accuracy(recipe, state) == 1
    state = training.absorb(2, state, sum(training.noised(2, state, party) for party in parties))
    assert not Network(recipe, state).probabilities(parties[0].pixels)[:, 3].any()


def test_a_given_head_answers_as_it_did_on_the_extractors_features():
    rng = np.random.default_rng(0)
    recipe = Recipe.of("resnet18", CLASSES, warm_start="given", mirror=False)
    pictures = [picture(label, rng) for label in range(3)]
    features = np.array([examples.prepare(EXTRACTORS["resnet18"])(each) for each in pictures])
    head, centre = Discriminant(rng.normal(size=(3, 512)), rng.normal(size=3)), features.mean(0)
    centred = (features - centre) / np.linalg.norm(features - centre, axis=1, keepdims=True)
    network = Network(recipe, Training(recipe, 3, pretrained, head, centre).start())
    found = network.probabilities(np.array([prepare(recipe, each) for each in pictures]))
    # The extractor rounds its last stage to bytes.
    assert found == pytest.approx(head.probabilities(centred), abs=0.06)
    assert found != pytest.approx(head.probabilities(features), abs=0.3)


def test_a_frozen_body_runs_once_and_never_travels():
    import site_networks

    recipe = Recipe.of("frozen", CLASSES, epochs=3)
    torch.manual_seed(0)
    file = safetensors.torch.save(site_networks.body().state_dict())
    parties = [hospital(recipe, [6, 6, 6], seed) for seed in range(3)]
    site_networks.passes.clear()
    state = Training(recipe, 3, lambda *_: file).rehearse(parties)
    assert sum(site_networks.passes) == 54
    assert not any(name.startswith("body") for name in state)
    assert accuracy(recipe, state, lambda *_: file) == 1
    assert_survives_saving_and_export(Network(recipe, state, lambda *_: file), parties[0].pixels)
    for wrong, fault in (file[:50], "cannot be read"), (safetensors.numpy.save({}), "do not fit"):
        with pytest.raises(ValueError, match=fault):
            Network(recipe, state, lambda *_, wrong=wrong: wrong)


def test_efficientnet_with_cbam_starts_as_the_pretrained_one_and_trains_its_attention():
    import timm

    recipe = Recipe.of("efficientnet-b0", CLASSES, side=64, warm_start="none", mirror=False)
    data, state = hospital(recipe, [1, 1, 1]), Training(recipe, 3, pretrained).start()
    plain = timm.create_model("efficientnet_b0").eval()
    plain.load_state_dict(safetensors.torch.load(pretrained(recipe.repository, recipe.weights)))
    scaled = (data.pixels / 255 - plain.pretrained_cfg["mean"]) / plain.pretrained_cfg["std"]
    features = plain.forward_features(torch.tensor(scaled).float().permute(0, 3, 1, 2)).mean((2, 3))
    head = Discriminant(HEAD_GAIN * state["head.weight"], state["head.bias"])
    expected = head.probabilities(torch.nn.functional.normalize(features).detach().numpy())
    assert Network(recipe, state).probabilities(data.pixels) == pytest.approx(expected, abs=1e-4)

    after = Training(recipe, 3).train(2, state | {"counts": np.ones(3, np.int64)}, data)
    attention = [name for name in after if name.endswith(".spatial")]
    assert len(attention) == 17
    assert all(after[name].any() for name in attention)


def test_cipher_images_are_augmented_as_plain_ones_are_without_being_decoded(monkeypatch):
    recipes = [Recipe.of(name, CLASSES) for name in ("cryptodl", "cryptodl-plain")]
    cipher, plain = (hospital(recipe, [2, 2, 2]).pixels for recipe in recipes)
    for way_back in "decode", "combine":
        monkeypatch.delattr(type(PIXEL_RING), way_back)

    def vary(recipe, pixels):
        return augment(recipe, pixels, np.random.default_rng(0), torch.device("cpu")).numpy()

    patches = vary(recipes[1], plain)
    assert patches.shape == (6, 64, 64, 1)
    assert plain.max() < patches.max() <= 255
    assert np.array_equal(cipher, plain % np.array([7, 8, 15]))
    assert np.array_equal(vary(recipes[0], cipher), patches % [7, 8, 15])


def test_a_scans_brightness_and_margin_are_normalised_away():
    recipe, scan = Recipe.of("cryptodl-plain", CLASSES), picture(2, np.random.default_rng(0), 288)
    dim = Image.new("RGB", (500, 400))
    dim.paste(scan.point(lambda value: value // 2), (30, 70))
    assert np.abs(prepare(recipe, scan).astype(int) - prepare(recipe, dim)).mean() < 5
    assert not prepare(recipe, Image.new("L", (9, 9))).any()


@pytest.mark.parametrize("name", ["cryptodl", "cryptodl-raw"])
def test_the_cascade_learns_from_cipher_images(name):
    recipe = Recipe.of(name, CLASSES, rounds=2, epochs=8, batch=6, pixel_noise=0)
    data = hospital(recipe, [6, 6, 6])
    state = Training(recipe, 3).rehearse([data, None, None])
    assert accuracy(recipe, state) > 0.9
    network = Network(recipe, state)
    assert_survives_saving_and_export(network, data.pixels[::6])
    with pytest.raises(ValueError, match="not cipher images"):
        network.probabilities(data.pixels + 100)
