"""From a picture to a feature vector of length one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coprime_ml.spec import Extractor

Features = NDArray[np.float32]
Extract = Callable[[Image.Image], Features]
"""Runs on one core and releases the interpreter, so callers use a thread per core."""


def load(extractor: Extractor, weights: bytes) -> Extract:
    """Prepare an extractor, from the contents of its safetensors file if it has one."""
    size = extractor.side, extractor.side

    def pixels(image: Image.Image) -> Features:
        grey = np.asarray(image.convert("L").resize(size, Image.Resampling.BOX), np.float32)
        return unit(grey.ravel() - grey.mean())

    if not extractor.weights:
        return pixels

    # Imported here because together they take half a second, and `pixels` needs none of them.
    import onnxruntime
    import safetensors.numpy

    from coprime_ml.resnet import resnet_graph

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = resnet_graph(safetensors.numpy.load(weights), extractor.side)
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def backbone(image: Image.Image) -> Features:
        rgb = np.asarray(image.resize(size, Image.Resampling.BICUBIC).convert("RGB"))
        return unit(session.run(None, {"images": rgb[None]})[0][0])

    return backbone


def unit(vector: Features) -> Features:
    """Scale to length one. A blank image has no direction, and stays zero."""
    return vector / np.float32(np.linalg.norm(vector) or 1)
