"""To record timm's features again, install timm and run this file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coprime import BadInput
from coprime_ml.spec import EXTRACTORS, FeatureSpec
from coprime_node.studies.examples import prepare

TIMM_FEATURES = Path(__file__).with_name("timm_resnet18.json")


def pattern():
    y, x = np.mgrid[:224, :224]
    return np.dstack([x * y // 37, (x // 16 ^ y // 9) * 40, x + y]).astype(np.uint8)


def test_resnet18_gives_timms_features():
    found = prepare(EXTRACTORS["resnet18"])(Image.fromarray(pattern()))
    assert found == pytest.approx(json.loads(TIMM_FEATURES.read_text()), abs=2e-5)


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


if __name__ == "__main__":
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    scaled = (pattern() / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    features = model(torch.tensor(scaled).float().permute(2, 0, 1)[None])[0]
    unit = [round(value, 6) for value in (features / features.norm()).tolist()]
    TIMM_FEATURES.write_text(json.dumps(unit) + "\n")
