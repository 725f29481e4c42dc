"""A timm ResNet's weights as an ONNX graph.

ONNX Runtime runs it faster than PyTorch does on a CPU, and spares a node several gigabytes.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
BATCH_NORM_EPSILON = 1e-5


def resnet_graph(weights: Mapping[str, NDArray[np.float32]], side: int) -> bytes:
    """Return a model from RGB bytes, shaped (batch, side, side, 3), to pooled features."""
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []
    names = (f"t{number}" for number in count())

    def constant(array: NDArray[Any]) -> str:
        constants.append(numpy_helper.from_array(array.astype(np.float32), next(names)))
        return constants[-1].name

    def apply(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [next(names)], **attributes))
        return str(nodes[-1].output[0])

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(
            weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON
        )
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        pads = [kernel.shape[-1] // 2] * 4
        return apply("Conv", x, constant(kernel), constant(bias), strides=[stride] * 2, pads=pads)

    x = apply("Cast", apply("Transpose", "images", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    x = apply("Sub", x, constant(255 * IMAGENET_MEAN[:, None, None]))
    x = apply("Mul", x, constant(1 / (255 * IMAGENET_STD[:, None, None])))
    x = apply("Relu", convolve(x, "conv1", "bn1", 2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted(key[: -len(".conv2.weight")] for key in weights if ".conv2." in key):
        narrows = f"{block}.downsample.0.weight" in weights
        y = apply("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if narrows else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if narrows:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = apply("Relu", apply("Add", y, x))
    x = apply("Flatten", apply("GlobalAveragePool", x))

    images = helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", side, side, 3])
    features = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "dimension"])
    graph = helper.make_graph(nodes, "resnet", [images], [features], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
