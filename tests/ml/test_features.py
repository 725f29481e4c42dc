"""To record timm's features again, install timm and run this file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coprime import BadInput
from coprime_ml.features import project
from coprime_ml.spec import EXTRACTORS, MAX_DIRECTIONS, FeatureSpec
from coprime_node.studies.examples import prepare

TIMM_FEATURES = Path(__file__).with_name("timm_features.json")


def pattern(side=224):
    y, x = np.mgrid[:side, :side]
    return np.dstack([x * y // 37, (x // 16 ^ y // 9) * 40, x + y]).astype(np.uint8)


def recorded(features):
    return features[:: len(features) // 128]


# ResNet's last stage is rounded to bytes.
@pytest.mark.parametrize(
    ("name", "error"), [("resnet18", 0.06), ("dinov2-small", 1e-4), ("inception-v3", 1e-4)]
)
def test_backbones_give_timms_features(name, error):
    found = recorded(prepare(EXTRACTORS[name])(Image.fromarray(pattern(EXTRACTORS[name].side))))
    expected = json.loads(TIMM_FEATURES.read_text())[name]
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


def test_weights_with_another_hash_are_refused():
    with pytest.raises(BadInput, match="hash"):
        prepare(replace(EXTRACTORS["resnet18"], weights="0" * 64))


@pytest.mark.parametrize("name", EXTRACTORS)
def test_features_have_length_one_at_any_size_in_grey_or_colour(name):
    grey = Image.fromarray(pattern()[:77, :, 0])
    features = [prepare(EXTRACTORS[name])(image) for image in (grey, grey.convert("RGB"))]
    assert features[0].shape == (EXTRACTORS[name].dimension,)
    assert np.linalg.norm(features[0]) == pytest.approx(1)
    assert features[0] == pytest.approx(features[1], abs=1e-6)


def test_a_blank_image_gives_zeros():
    assert not prepare(EXTRACTORS["pixels"])(Image.new("L", (50, 50), 77)).any()


@pytest.mark.parametrize(
    "changes", [{"side": 10_000}, {"weights": "ab"}, {"classes": ["a"]}, {"classes": ["a", "a"]}]
)
def test_a_spec_from_another_member_is_checked(changes):
    with pytest.raises(ValueError, match=r"size or weights|different classes"):
        FeatureSpec(**FeatureSpec.of("resnet18", "ab").model_dump() | changes)


@pytest.mark.parametrize("directions", [1, 2, MAX_DIRECTIONS])
def test_a_calibrated_spec_travels_as_a_small_document(directions):
    random, raw = np.random.default_rng(0), FeatureSpec.of("inception-v3", "ab")
    centre, matrix = random.normal(size=2048), random.normal(size=(2048, directions))
    spec = raw.calibrated(centre, matrix)
    again = FeatureSpec.model_validate_json(document := spec.model_dump_json())
    assert len(document) < 1 << 20
    assert len({spec, again, raw, spec.raw}) == 2
    assert (again.raw_dimension, again.dimension) == (2048, directions)
    vectors = random.normal(size=(5, 2048)).astype("f4")
    expected = (vectors - centre) @ matrix
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert project(again, vectors) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {"centre": ""},
        {"centre": "AAA="},
        {"centre": "é"},
        {"centre": "////" * 384},
        {"projection": "AAAA"},
        {"projection": "AAAA" * 384 * (MAX_DIRECTIONS + 1)},
    ],
    ids=range(6),
)
def test_a_calibration_from_another_member_is_checked(changes):
    spec = FeatureSpec.of("pixels", "ab").calibrated(np.zeros(576), np.eye(576, 2))
    with pytest.raises(ValueError, match=r"(centre|projection) must"):
        FeatureSpec(**spec.model_dump() | changes)


if __name__ == "__main__":
    import timm
    import torch

    @torch.inference_mode()
    def timms(name):
        chosen, vit = EXTRACTORS[name], name == "dinov2-small"
        options = {"img_size": chosen.side} if vit else {}
        model = timm.create_model(
            chosen.repository.removeprefix("timm/"), pretrained=True, num_classes=0, **options
        ).eval()
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        x = torch.tensor((pattern(chosen.side) / 255 - mean) / deviation).float().permute(2, 0, 1)
        if vit:
            grid = model.forward_intermediates(x[None], [7], intermediates_only=True)[0][0]
            grid = torch.nn.functional.layer_norm(grid.permute(1, 2, 0), [384], eps=1e-6)
            features = torch.cat([grid.mean((0, 1)), grid[4:12, 4:12].mean((0, 1))])
        else:
            features = model(x[None])[0]
        return [round(value, 7) for value in recorded(features / features.norm()).tolist()]

    found = {name: timms(name) for name, chosen in EXTRACTORS.items() if chosen.weights}
    TIMM_FEATURES.write_text(json.dumps(found) + "\n")
