"""timm's DINOv2 vision transformer as an ONNX graph."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coprime_ml.graph import Graph, Weights

PATCHES = 16
"""Along each side of a 224-pixel image."""
HEAD_WIDTH = 64
LAYER_NORM_EPSILON = 1e-6

# The last four blocks specialise in the objects of photographs. Medical images separate better
# without them, and take two thirds of the time.
BLOCKS = 8


def dinov2(graph: Graph, weights: Weights, planes: str) -> str:
    """Return the mean of all patches, and then that of the middle quarter of the image."""
    apply = graph.apply
    kernel, bias = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
    width = len(kernel)
    x = apply("Conv", graph.standardise(planes), kernel, bias, strides=kernel.shape[2:])
    x = apply("Transpose", apply("Reshape", x, graph.integers(0, width, -1)), perm=[0, 2, 1])
    x = apply("Add", apply("Pad", x, graph.integers(0, 1, 0, 0, 0, 0)), _positions(weights))
    for block in range(BLOCKS):
        x = _block(graph, weights, x, f"blocks.{block}")

    x = apply("LayerNormalization", x, np.ones(width), epsilon=LAYER_NORM_EPSILON)
    regions = np.ones((PATCHES, PATCHES)), np.pad(np.ones((PATCHES // 2,) * 2), PATCHES // 4)
    pooling = np.array([np.append(0, region / region.sum()) for region in regions])
    return apply("Flatten", apply("MatMul", pooling, x))


def _positions(weights: Weights) -> NDArray[np.float32]:
    """The class token, then each patch's position, resampled from the grid it was trained on."""
    first, *rest = weights["pos_embed"][0]
    grids = np.transpose(rest).reshape(len(first), math.isqrt(len(rest)), -1)
    smaller = [
        np.array(Image.fromarray(grid).resize((PATCHES,) * 2, Image.Resampling.BICUBIC)).ravel()
        for grid in grids
    ]
    return np.vstack([weights["cls_token"][0] + first, np.transpose(smaller)])


def _block(graph: Graph, weights: Weights, x: str, block: str) -> str:
    apply = graph.apply

    def layer(name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return weights[f"{block}.{name}.weight"], weights[f"{block}.{name}.bias"]

    def linear(x: str, name: str, gain: NDArray[np.float32] | float = 1, part: int = -1) -> str:
        matrix, bias = (a if part < 0 else np.split(a, 3)[part] for a in layer(name))
        return apply("Add", apply("MatMul", x, matrix.T * gain), bias * gain)

    def heads(x: str, *order: int) -> str:
        x = apply("Reshape", x, graph.integers(0, 0, -1, HEAD_WIDTH))
        return apply("Transpose", x, perm=order)

    y = apply("LayerNormalization", x, *layer("norm1"), epsilon=LAYER_NORM_EPSILON)
    queries = heads(linear(y, "attn.qkv", HEAD_WIDTH**-0.5, part=0), 0, 2, 1, 3)
    keys = heads(linear(y, "attn.qkv", part=1), 0, 2, 3, 1)
    values = heads(linear(y, "attn.qkv", part=2), 0, 2, 1, 3)
    y = apply("MatMul", apply("Softmax", apply("MatMul", queries, keys)), values)
    y = apply("Reshape", apply("Transpose", y, perm=[0, 2, 1, 3]), graph.integers(0, 0, -1))
    x = apply("Add", x, linear(y, "attn.proj", weights[f"{block}.ls1.gamma"]))

    y = apply("LayerNormalization", x, *layer("norm2"), epsilon=LAYER_NORM_EPSILON)
    y = linear(y, "mlp.fc1")
    # ONNX Runtime knows this pattern as GELU, and runs it as one step.
    gate = apply("Add", apply("Erf", apply("Div", y, math.sqrt(2))), 1)
    y = apply("Mul", apply("Mul", y, gate), 0.5)
    return apply("Add", x, linear(y, "mlp.fc2", weights[f"{block}.ls2.gamma"]))
