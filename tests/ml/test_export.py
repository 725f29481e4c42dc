import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import try_to_load_from_cache
from PIL import Image

from coprime_ml.discriminant import Discriminant
from coprime_ml.export import to_onnx
from coprime_ml.features import project
from coprime_ml.spec import EXTRACTORS, FeatureSpec
from coprime_node.studies.examples import prepare


def pictures(height, width):
    small = np.random.default_rng(height).integers(0, 256, (2, 9, 9, 3), np.uint8)
    smooth = np.array([Image.fromarray(x).resize((width, height)) for x in small])
    return smooth ^ np.random.default_rng(0).integers(0, 16, smooth.shape, np.uint8)


# A pixel that rounds the other way is carried on by the stage of ResNet that works in bytes.
@pytest.mark.parametrize(
    ("name", "directions", "sizes", "error"),
    [
        ("pixels", None, [(24, 24), (36, 60), (11, 301), (512, 513)], 5e-3),
        ("pixels", 0, [(100, 64)], 5e-3),
        ("resnet18", 8, [(150, 400)], 0.02),
        ("dinov2-small", 8, [(300, 100)], 5e-3),
    ],
)
def test_the_graph_gives_the_python_paths_probabilities(name, directions, sizes, error):
    random, chosen = np.random.default_rng(0), EXTRACTORS[name]
    spec = FeatureSpec.of(name, ["a", "$b$", "never"])
    if directions is not None:
        matrix = random.normal(size=(spec.dimension, directions)) if directions else None
        spec = spec.calibrated(random.normal(0, 0.03, spec.dimension), matrix)
    head = Discriminant(random.normal(size=(3, spec.dimension)), np.array([0.3, 0, -np.inf]))
    extract = prepare(chosen)
    path = chosen.weights and try_to_load_from_cache(chosen.repository, "model.safetensors")
    model = to_onnx(spec, head, Path(path).read_bytes() if path else b"", {"study": "ab"})
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    about = session.get_modelmeta().custom_metadata_map
    assert (json.loads(about["classes"]), about["study"]) == (list(spec.classes), "ab")
    for size in sizes:
        images = pictures(*size)
        if name == "pixels":
            images = np.concatenate([images, 0 * images[:1] + 77])
        raw = np.array([extract(Image.fromarray(image)) for image in images])
        found = session.run(["probabilities"], {"images": images})[0]
        assert found == pytest.approx(head.probabilities(project(spec, raw)), abs=error)


def test_a_head_of_other_features_is_refused():
    with pytest.raises(ValueError, match="not trained on"):
        to_onnx(FeatureSpec.of("pixels", "ab"), Discriminant(np.zeros((2, 5)), np.zeros(2)), b"")
