"""A whole classifier as one ONNX graph, from RGB bytes to probabilities."""

import json
from collections.abc import Mapping

import numpy as np
from onnx import helper

from coprime_ml.backbones import backbone
from coprime_ml.discriminant import Discriminant
from coprime_ml.graph import IMAGES, Graph
from coprime_ml.spec import FeatureSpec, extractor

# Pillow's weights for red, green and blue. Each is a whole number of 2^-16, so floats are exact.
LUMA = np.array([19595, 38470, 7471]) / (1 << 16)


def to_onnx(
    spec: FeatureSpec, head: Discriminant, weights: bytes, about: Mapping[str, str] | None = None
) -> bytes:
    """Return a model that needs nothing of Coprime's. `weights` are as for `features.load`.

    It takes `images`, bytes shaped (batch, height, width, 3) at any size, and gives
    `probabilities`. Its metadata has `classes` as a JSON list, and whatever is in `about`.
    """
    if head.weights.shape != (len(spec.classes), spec.dimension):
        raise ValueError("The head was not trained on this spec's features and classes.")
    graph, chosen = Graph(), extractor(spec.extractor)
    apply = graph.apply
    if chosen.weights:
        x = backbone(graph, chosen, weights, _resize(graph, graph.planes(), spec.side, box=False))
    else:
        grey = _to_byte(graph, apply("Conv", graph.planes(), LUMA.reshape(1, 3, 1, 1)))
        x = apply("Flatten", _resize(graph, grey, spec.side, box=True))
        x = apply("Sub", x, apply("ReduceMean", x, axes=[1]))
    x = graph.unit(x)
    if spec.centre:
        centre, projection = spec.arrays()
        x = apply("Sub", x, centre)
        x = graph.unit(x if projection is None else apply("MatMul", x, projection))
    # Not every runtime copes with the infinite bias of a class that is never predicted.
    x = apply("Softmax", apply("Gemm", x, head.weights.T, head.bias.clip(-1e30)))
    model = graph.model(("height", "width"), x, "probabilities", len(spec.classes))
    helper.set_model_props(model, {**(about or {}), "classes": json.dumps(spec.classes)})
    return bytes(model.SerializeToString())


def _resize(graph: Graph, planes: str, side: int, box: bool) -> str:
    """Resize with Pillow's filter, rounding to bytes after each direction as it does."""
    planes = _to_byte(graph, graph.apply("MatMul", planes, _filter(graph, 2, side, box)))
    rows = graph.apply("Transpose", _filter(graph, 1, side, box))
    return _to_byte(graph, graph.apply("MatMul", rows, planes))


def _filter(graph: Graph, axis: int, side: int, box: bool) -> str:
    """The matrix that takes one axis of the images, however long it is, to `side` pixels."""
    apply = graph.apply
    length = graph.floats(apply("Squeeze", apply("Shape", IMAGES, start=axis, end=axis + 1)))
    old = apply("Unsqueeze", apply("Range", 0.5, length, 1), graph.integers(1))
    # In units of 1/side of an old pixel these are whole or half numbers, and a tie is exact.
    apart = apply("Sub", apply("Mul", old, side), apply("Mul", np.arange(side) + 0.5, length))
    apart = apply("Div", apart, apply("Max", length, side))
    if box:
        taps = graph.floats(apply("Equal", apply("Ceil", apply("Sub", apart, 0.5)), 0))
    else:
        t = apply("Min", apply("Abs", apart), 2)
        near, far = (
            apply("MatMul", apply("Pow", apply("Unsqueeze", t, graph.integers(2)), range(4)), cubic)
            for cubic in ([1, 0, -2.5, 1.5], [2, -4, 2.5, -0.5])
        )
        taps = apply("Where", apply("Less", t, 1), near, far)
    return apply("Div", taps, apply("ReduceSum", taps, graph.integers(0)))


def _to_byte(graph: Graph, x: str) -> str:
    return graph.apply("Clip", graph.apply("Floor", graph.apply("Add", x, 0.5)), 0, 255)
