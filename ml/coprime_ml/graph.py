"""Writing an ONNX graph, one operator at a time.

ONNX Runtime runs a backbone faster than PyTorch does on a CPU, and spares a node several gigabytes.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]
"""A timm model's arrays, under timm's names."""

IMAGES = "images"
"""The name of every graph's input: RGB bytes, shaped (batch, height, width, 3)."""

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])


class Graph:
    """A tensor is known by its name. Anything else that is given as an input becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"t{number}" for number in count())

    def constant(self, values: ArrayLike, kind: DTypeLike = np.float32) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, kind), next(self._names)))
        return self._constants[-1].name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def apply(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self._nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return str(self._nodes[-1].output[0])

    def floats(self, x: str) -> str:
        return self.apply("Cast", x, to=TensorProto.FLOAT)

    def planes(self) -> str:
        """The input as floats from 0 to 255, shaped (batch, 3, height, width)."""
        return self.floats(self.apply("Transpose", IMAGES, perm=[0, 3, 1, 2]))

    def standardise(self, x: str) -> str:
        x = self.apply("Sub", x, 255 * IMAGENET_MEAN[:, None, None])
        return self.apply("Mul", x, 1 / (255 * IMAGENET_STD[:, None, None]))

    def unit(self, x: str) -> str:
        """Scale each row to length one. A row of zeros stays as it is."""
        length = self.apply("ReduceL2", x, axes=[1])
        return self.apply("Div", x, self.apply("Max", length, np.finfo(np.float32).tiny))

    def model(
        self, size: Sequence[int | str], result: str, name: str, width: int
    ) -> onnx.ModelProto:
        """Finish a graph whose images are of this height and width, and that gives a row each."""
        images = helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["batch", *size, 3])
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        nodes = [*self._nodes, helper.make_node("Identity", [result], [name])]
        graph = helper.make_graph(nodes, name, [images], [output], self._constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def fold(
    weights: Weights, convolution: str, norm: str, epsilon: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The kernel and bias of a convolution, with the BatchNorm that follows it folded in."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + epsilon)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
    return weights[f"{convolution}.weight"] * gain[:, None, None, None], bias
