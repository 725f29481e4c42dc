"""From a picture to a feature vector of length one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coprime_ml.spec import Extractor, FeatureSpec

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

    from coprime_ml.backbones import backbone
    from coprime_ml.graph import IMAGES, Graph

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = Graph()
    pooled = backbone(graph, extractor, weights, graph.planes())
    model = graph.model(size, pooled, "features", extractor.dimension).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def network(image: Image.Image) -> Features:
        rgb = np.asarray(image.resize(size, Image.Resampling.BICUBIC).convert("RGB"))
        return unit(session.run(None, {IMAGES: rgb[None]})[0][0])

    return network


def project(spec: FeatureSpec, raw: Features) -> Features:
    """Turn the extractor's vectors into the spec's, through its centre and its projection."""
    if raw.shape[-1] != spec.raw_dimension:
        raise ValueError(
            f"{spec.extractor} gives {spec.raw_dimension} features, but these have {raw.shape[-1]}."
        )
    if not spec.centre:
        return raw
    centre, projection = spec.arrays()
    return unit(raw - centre) if projection is None else along(raw - centre, projection)


def along(vectors: Features, directions: Features) -> Features:
    """Project, and scale to length one."""
    # In float32, one patient's rounding would depend on how many others share the product.
    return unit((vectors @ directions.astype(np.float64)).astype(np.float32))


def unit(vectors: Features) -> Features:
    """Scale each to length one. A blank image has no direction, and stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths, lengths, 1))
