"""A timm ResNet-18 as an ONNX graph."""

import numpy as np
from numpy.typing import NDArray

from coprime_ml.graph import Graph, Weights, fold

BATCH_NORM_EPSILON = 1e-5

# A byte covers this many of BatchNorm's standard deviations, so no images are needed to set ranges.
DEVIATIONS = 6
# With eight bits, the sum of two products could saturate on a processor that lacks VNNI.
LARGEST_WEIGHT = 63


def resnet(graph: Graph, weights: Weights, planes: str) -> str:
    """Return the pooled features.

    The last stage multiplies bytes, which saves a fifth of the whole time. Rounding in the earlier
    ones would grow on its way through the network, and cost accuracy.
    """
    apply = graph.apply

    def convolve(x: str, convolution: str, norm: str, stride: int) -> str:
        kernel, bias = fold(weights, convolution, norm, BATCH_NORM_EPSILON)
        pads = [kernel.shape[-1] // 2] * 4
        return apply("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads)

    x = apply("Relu", convolve(graph.standardise(planes), "conv1", "bn1", 2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    added = ["bn1"]
    for block in sorted(key[: -len(".conv2.weight")] for key in weights if ".conv2." in key):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        if block.startswith("layer4"):
            y = _in_bytes(graph, weights, x, _reach(weights, *added).max(), block, stride)
        else:
            y = apply("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
            y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride > 1:
            added = [f"{block}.downsample.1"]
            x = convolve(x, f"{block}.downsample.0", added[0], stride)
        added.append(f"{block}.bn2")
        x = apply("Relu", apply("Add", y, x))
    return apply("Flatten", apply("GlobalAveragePool", x))


def _reach(weights: Weights, *norms: str, signed: bool = False) -> NDArray[np.float64]:
    """How high the sum of these BatchNorms' outputs goes in each channel, or how far from zero."""
    means = np.array([weights[f"{norm}.bias"] for norm in norms])
    spread = np.linalg.norm([weights[f"{norm}.weight"] for norm in norms], axis=0)
    centre = np.abs(means) if signed else means.clip(0)
    return np.asarray(centre.sum(axis=0) + DEVIATIONS * spread)


def _in_bytes(graph: Graph, weights: Weights, x: str, top: float, block: str, stride: int) -> str:
    """A block's two convolutions, for an input from zero to `top`."""

    def byte(value: int) -> str:
        return graph.constant(value, np.uint8)

    def convolve(x: str, number: int, gain: NDArray[np.float64], zero: int, stride: int) -> str:
        kernel, bias = fold(
            weights, f"{block}.conv{number}", f"{block}.bn{number}", BATCH_NORM_EPSILON
        )
        step = np.abs(kernel).max(axis=(1, 2, 3)) / LARGEST_WEIGHT
        whole = graph.constant(np.rint(kernel / step[:, None, None, None]), np.int8)
        return graph.apply(
            "QLinearConv",
            *(x, steps[number - 1], byte(0)),
            *(whole, step * gain, graph.constant(0, np.int8)),
            *(1, byte(zero)),
            graph.constant(np.rint(bias / step / steps[number - 1]), np.int32),
            strides=[stride] * 2,
            pads=[1] * 4,
        )

    steps = top / 255, _reach(weights, f"{block}.bn1").max() / 255
    last = _reach(weights, f"{block}.bn2", signed=True) / 127
    x = graph.apply("QuantizeLinear", x, steps[0], byte(0))
    # Bytes that start at zero cut off what is negative, so they are the ReLU too.
    x = convolve(x, 1, np.asarray(1 / steps[1]), 0, stride)
    x = graph.apply("DequantizeLinear", convolve(x, 2, 1 / last, 128, 1), 1, byte(128))
    return graph.apply("Mul", x, last[:, None, None])
