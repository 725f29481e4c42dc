"""timm's Inception v3 as an ONNX graph."""

from functools import partial

from coprime_ml.graph import Graph, Weights, fold

BATCH_NORM_EPSILON = 1e-3


def inception(graph: Graph, weights: Weights, planes: str) -> str:
    """Return the pooled features."""
    apply = graph.apply
    shrink = partial(apply, "MaxPool", kernel_shape=[3, 3], strides=[2, 2])
    join = partial(apply, "Concat", axis=1)

    def convolve(x: str, name: str, stride: int = 1, padded: bool = True) -> str:
        kernel, bias = fold(weights, f"{name}.conv", f"{name}.bn", BATCH_NORM_EPSILON)
        pads = [side // 2 if padded and stride == 1 else 0 for side in kernel.shape[2:]] * 2
        return apply("Relu", apply("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads))

    def branch(x: str, name: str, stride: int) -> str:
        """Steps are numbered in order. Those that end in a and b run side by side."""
        steps = sorted(k.split(".conv.")[0] for k in weights if k.startswith(name) and "conv." in k)
        steps = [step for step in steps if step == name or step[len(name)] == "_"]
        forks = [step for step in steps if step[-1] in "ab"]
        for step in steps[: len(steps) - len(forks)]:
            x = convolve(x, step, stride if step == steps[-1] else 1)
        return join(*(convolve(x, step) for step in forks)) if forks else x

    x = apply("Sub", apply("Mul", planes, 2 / 255), 1)
    x = convolve(convolve(x, "Conv2d_1a_3x3", 2), "Conv2d_2a_3x3", padded=False)
    x = convolve(shrink(convolve(x, "Conv2d_2b_3x3")), "Conv2d_3b_1x1")
    x = shrink(convolve(x, "Conv2d_4a_3x3", padded=False))
    for blocks, branches in (
        ("5b 5c 5d", "1x1 5x5 3x3dbl"),
        ("6a", "3x3 3x3dbl"),
        ("6b 6c 6d 6e", "1x1 7x7 7x7dbl"),
        ("7a", "3x3 7x7x3"),
        ("7b 7c", "1x1 3x3 3x3dbl"),
    ):
        for block in blocks.split():
            name, stride = f"Mixed_{block}.branch", 2 if block.endswith("a") else 1
            outputs = [branch(x, name + kind, stride) for kind in branches.split()]
            if stride > 1:
                x = join(*outputs, shrink(x))
            else:
                x = apply("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
                x = join(*outputs, convolve(x, f"{name}_pool"))
    return apply("Flatten", apply("GlobalAveragePool", x))
