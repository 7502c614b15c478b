"""ONNX models for the tests, as bytes."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, parser


def model(graph: str, **weights: NDArray) -> bytes:
    """A model from a graph in ONNX's text form, less its name."""
    parsed = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> graph {graph}')
    parsed.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return parsed.SerializeToString()


def identity(dtype: np.dtype) -> bytes:
    """Gives `x` back as `y`, whatever its shape."""
    code = helper.np_dtype_to_tensor_dtype(dtype)
    x, y = (helper.make_tensor_value_info(name, code, None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    return helper.make_model(graph).SerializeToString()


def whole_numbers(*shape: int, seed: int = 0) -> NDArray:
    """Floats whose products and sums are exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def product(weights: NDArray) -> bytes:
    """Computes `y = x @ weights`."""
    inner, outer = weights.shape
    return model(f"(float[n, {inner}] x) => (float[n, {outer}] y) {{ y = MatMul(x, w) }}", w=weights)


# Adds 1 to `x`, `n` times.
COUNT = model("""(int64 n, int64[2] x) => (int64[2] y) <int64 one = {1}> {
    [count] y = Loop(n, "", x) <body = step (int64 i, bool go, int64[2] before) => (bool on, int64[2] after) {
        on = Identity(go)
        after = Add(before, one)
    }>
}""")

# Its result has the square of its input's size.
OUTER = model("""(float[n, 1] x) => (float[n, n] y) {
    row = Transpose(x)
    [outer] y = Mul(x, row)
}""")


def resnet18() -> bytes:
    """ResNet-18 with random weights, and its batch normalisation folded."""
    random, nodes, weights = np.random.default_rng(18), [], []

    def node(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*shape: int) -> str:
        array = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        weights.append(numpy_helper.from_array(array, f"w{len(weights)}"))
        return weights[-1].name

    def conv(x: str, before: int, after: int, side: int, stride: int) -> str:
        taps = weight(after, before, side, side)
        return node("Conv", x, taps, weight(after), strides=[stride] * 2, pads=[side // 2] * 4)

    x, before = node("Relu", conv("x", 3, 64, 7, 2)), 64
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for after in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = after // before
        residual = conv(node("Relu", conv(x, before, after, 3, stride)), after, after, 3, 1)
        x, before = (
            node("Relu", node("Add", residual, conv(x, before, after, 1, 2) if stride > 1 else x)),
            after,
        )
    logits = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), weight(1000, 512), transB=1)
    ports = [("x", ["n", 3, 224, 224])], [(logits, ["n", 1000])]
    infos = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for [(name, shape)] in ports
    )
    graph = helper.make_graph(nodes, "resnet18", *infos, weights)
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
    ).SerializeToString()
