"""Check quantised operators on random cases: quantized_cases.py ND4R_BINARY [CASES_OF_EACH].

ONNX's reference evaluator answers for the standard operators, and ONNX Runtime for its own.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

Array = NDArray[Any]

RNG = np.random.default_rng(0)
MICROSOFT = "com.microsoft"
CODED = [helper.tensor_dtype_to_np_dtype(code) for code in range(17, 29) if code != TensorProto.FLOAT8E8M0]
LATTICES = ("iq1", "iq2", "iq3")


@dataclass
class Case:
    """One node. All inputs but the first are sometimes constants."""

    operator: str
    inputs: Sequence[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""
    outputs: int = 1
    # A code may be off by one, since a sum that lies next to a tie rounds either way.
    atol: float = 0.0


def pick(*choices: Any) -> Any:  # noqa: ANN401
    """Returns one of the choices."""
    return choices[RNG.integers(len(choices))]


def size(most: int) -> int:
    """Returns a size from 1 on."""
    return int(RNG.integers(1, most + 1))


def codes(dtype: Any, shape: Sequence[int] = (), *, small: bool = False) -> Array:  # noqa: ANN401
    """Returns bytes. ONNX Runtime's sums saturate on AVX2 unless signed weights are small."""
    limits = np.iinfo(dtype)
    low, high = (-64, 63) if small and limits.min else (limits.min, limits.max)
    return np.asarray(RNG.integers(low, high + 1, shape), dtype)


def scales(shape: Sequence[int] = (), around: float = 0.02) -> Array:
    """Returns positive floats."""
    return np.asarray(around * RNG.uniform(0.5, 2, shape), np.float32)


def floats(shape: Sequence[int]) -> Array:
    """Returns normal floats."""
    return np.asarray(RNG.standard_normal(shape), np.float32)


def byte() -> Any:  # noqa: ANN401
    """Returns a type of eight bits."""
    return pick(np.uint8, np.int8)


def linear() -> Case:
    """Quantises or dequantises, at any granularity."""
    shape = [size(6) for _ in range(size(3))]
    axis, block = int(RNG.integers(-len(shape), len(shape))), pick(0, 0, size(4))
    dtype, each = pick(np.uint8, np.int8, np.int16, np.uint16, *CODED), pick([], [shape[axis]])
    if block:
        each = list(shape)
        each[axis] = -(-shape[axis] // block)
    zero = np.asarray(RNG.integers(0, 1 + ("int" in np.dtype(dtype).name), each)).astype(dtype)
    attributes, numbers = {"axis": axis, "block_size": block}, 20 * floats(shape)
    if pick(True, False):
        return Case("QuantizeLinear", [numbers, scales(each, 1), zero], attributes)
    return Case("DequantizeLinear", [numbers.astype(dtype), scales(each), zero], attributes)


def cast() -> Case:
    """Casts numbers of very different sizes to a small type."""
    numbers = floats([200]) * 2.0 ** RNG.integers(-20, 20, 200)
    attributes = {
        "to": pick(*range(17, 29)),
        "saturate": pick(0, 1),
        "round_mode": pick("up", "down", "nearest"),
    }
    return Case("Cast", [numbers.astype(np.float32)], attributes)


def matmul() -> Case:
    """Multiplies bytes by a matrix, a vector or a batch."""
    depth, columns, left, right = pick(size(40), size(1200)), size(70), byte(), byte()
    a = codes(left, [*pick([], [size(30)], [2, size(30)]), depth])
    b = codes(
        right, pick([depth, columns], [depth, columns], [2, depth, columns], [depth]), small=pick(True, False)
    )
    each = pick([], [columns]) if b.ndim > 1 else []
    if pick(True, False):
        return Case("MatMulInteger", [a, b, codes(left), pick(None, codes(right, each))])
    inputs = [a, scales(), codes(left), b, scales(each), codes(right, each), scales(around=2), codes(left)]
    return Case("QLinearMatMul", inputs, atol=1)


def conv() -> Case:
    """Convolves bytes."""
    groups, left, right, rank = pick(1, 1, 2, 5), byte(), byte(), pick(1, 2, 2, 3)
    channels, filters = pick(1, size(9)), groups * size(20 if rank < 3 else 3)
    x = codes(left, [size(2), groups * channels, *(4 + size(3) for _ in range(rank))])
    w = codes(right, [filters, channels, *(size(3) for _ in range(rank))], small=pick(True, False))
    each = pick([], [filters]) if rank == 2 else []
    attributes = {name: [size(2) for _ in range(rank)] for name in ("strides", "dilations")}
    attributes |= {"pads": [size(3) - 1 for _ in range(2 * rank)]}
    window: dict[str, Any] = {**attributes, "group": groups}
    zeros = pick(codes(right, each), np.zeros(each, right))
    if pick(True, False):
        return Case("ConvInteger", [x, w, codes(left), zeros], window)
    bias = pick(None, codes(np.int16, [filters]).astype(np.int32))
    inputs = [x, scales(), codes(left), w, scales(each), zeros, scales(around=1), codes(left), bias]
    return Case("QLinearConv", inputs, window, atol=1)


def dynamic() -> Case:
    """Finds a range and quantises."""
    return Case("DynamicQuantizeLinear", [floats([size(5), size(5000)]) + pick(0, 9, -9)], outputs=3)


def packing() -> Case:
    """Packs codes into words, or unpacks them."""
    radix, shape = pick(2, 3, 5, 8, 100, 256), [size(4), size(30), size(3)]
    attributes = {"radix": radix, "group_size": size(7), "axis": pick(0, 1, -1)}
    case = Case("Pack", [RNG.integers(0, radix, shape, np.uint8)], {**attributes, "output_type": pick(2, 12)})
    count = np.array(shape[attributes["axis"]])
    reverse = Case("Unpack", [answers(case, build(case, 1))[0], count], attributes)
    return case if pick(True, False) else reverse


def gguf() -> Case:
    """Expands random blocks."""
    name = pick(*(name for name in GGUF_FORMATS if not any(part in name for part in LATTICES)))
    numbers, length = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    return Case(
        "DequantizePacked", [codes(np.uint8, [12 * length])], {"format": name, "shape": [6, 2 * numbers]}
    )


def fused_matmul() -> Case:
    """Multiplies as ONNX Runtime's fused operators do."""
    rows, depth, columns, right = size(30), size(100), size(50), byte()
    each, bias = pick([], [columns]), pick(None, floats([columns]))
    a, b = codes(np.uint8, [rows, depth]), codes(right, [depth, columns], small=True)
    zeros, transposed = codes(right, each, small=True), [pick(0, 1), pick(0, 1)]
    gemm = [
        a.T if transposed[0] else a,
        scales(),
        codes(np.uint8),
        b.T if transposed[1] else b,
        scales(each),
        zeros,
    ]
    addend = pick(None, codes(np.int16, pick([columns], [rows, columns])).astype(np.int32))
    attributes = {"transA": transposed[0], "transB": transposed[1], "alpha": pick(1.0, 0.5)}
    operator, inputs, atol = pick(
        ("DynamicQuantizeMatMul", [floats([2, rows, depth]), b, scales(each), pick(None, zeros), bias], 1e-3),
        ("MatMulIntegerToFloat", [a, b, scales(), scales(each), codes(np.uint8), zeros, bias], 1e-3),
        ("QGemm", [*gemm, addend], 1e-3),
        ("QGemm", [*gemm, addend, scales(around=1), codes(np.uint8)], 1),
    )
    return Case(operator, inputs, attributes if operator == "QGemm" else {}, MICROSOFT, atol=atol)


def matmul_bits() -> Case:
    """Multiplies floats by weights of a few bits."""
    depth, columns, block, bits = size(600), size(90), pick(16, 32, 128), pick(2, 4, 4, 8)
    blocks = -(-depth // block)
    zeros = pick(
        None,
        codes(np.uint8, [columns, -(-blocks * bits // 8)]),
        scales([columns, blocks], 8) if bits == 4 else None,
    )
    weights = [codes(np.uint8, [columns, blocks, block * bits // 8]), scales([columns, blocks]), zeros]
    inputs = [floats([*pick([1], [2, size(20)]), depth]), *weights, None, pick(None, floats([columns]))]
    return Case(
        "MatMulNBits",
        inputs,
        {"K": depth, "N": columns, "bits": bits, "block_size": block},
        MICROSOFT,
        atol=1e-3,
    )


def pointwise() -> Case:
    """Applies one of ONNX Runtime's other operators between two quantisations."""
    dtype, shape = byte(), [size(2), size(20), 2 + size(5), 2 + size(5)]
    a, b = ([codes(dtype, sizes), scales(), codes(dtype)] for sizes in (shape, pick(shape, shape[-1:])))
    out, last = [scales(), codes(dtype)], {"channels_last": pick(0, 1)}
    operator, inputs, attributes = pick(
        ("QLinearAdd", a + b + out, {}),
        ("QLinearMul", a + b + out, {}),
        ("QLinearSigmoid", a + out, {}),
        ("QLinearLeakyRelu", a + out, {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", a + out, last),
        ("QLinearAveragePool", a + out, {"kernel_shape": [1, 2], **last}),
        ("QLinearConcat", out + a + a, {"axis": 1}),
        ("QLinearWhere", [floats(shape) > 0, *a, *b, *out], {}),
        (
            "QLinearSoftmax",
            [*a, np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)],
            {"axis": -1, "opset": 13},
        ),
        ("QuantizeLinear", [floats(shape), *out], {}),
        ("DequantizeLinear", a, {}),
    )
    return Case(operator, inputs, attributes, MICROSOFT, atol=1e-6 if operator == "DequantizeLinear" else 1)


def build(case: Case, variable: int) -> onnx.ModelProto:
    """Returns a model in which the inputs from position `variable` on are constants."""
    names = ["" if array is None else f"x{place}" for place, array in enumerate(case.inputs)]
    given = [
        (place, numpy_helper.from_array(array, names[place]))
        for place, array in enumerate(case.inputs)
        if array is not None
    ]
    inputs = [
        helper.make_tensor_value_info(it.name, it.data_type, it.dims)
        for place, it in given
        if place < variable
    ]
    outputs = [f"y{place}" for place in range(case.outputs)]
    node = helper.make_node(case.operator, names, outputs, domain=case.domain, **case.attributes)
    constants = [tensor for place, tensor in given if place >= variable]
    graph = helper.make_graph(
        [node], "case", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], constants
    )
    opsets = [helper.make_opsetid("", 21 if case.domain else 29), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def feed(case: Case, model: onnx.ModelProto) -> dict[str, Any]:
    """Returns the model's inputs by name."""
    return {port.name: case.inputs[int(port.name[1:])] for port in model.graph.input}


def answers(case: Case, model: onnx.ModelProto) -> list[Array]:
    """Returns the expected outputs."""
    peer: Any = (
        onnxruntime.InferenceSession(model.SerializeToString()) if case.domain else ReferenceEvaluator(model)
    )
    return [np.asarray(array) for array in peer.run(None, feed(case, model))]


def write(case: Case, folder: Path) -> None:
    """Writes a case in the layout of ONNX's tests."""
    model, data = build(case, pick(1, 1, len(case.inputs))), folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-6, "atol": case.atol}))
    for kind, arrays in (("input", feed(case, model).values()), ("output", answers(case, model))):
        for place, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{place}.pb")


FAMILIES: list[Callable[[], Case]] = [
    linear,
    cast,
    matmul,
    conv,
    dynamic,
    packing,
    gguf,
    fused_matmul,
    matmul_bits,
    pointwise,
]


def main(binary: str, count: str = "100") -> int:
    """Returns the exit status of `nd4r verify`, after printing the cases that fail."""
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        for number, case in enumerate(family() for family in FAMILIES for _ in range(int(count))):
            write(case, Path(scratch, f"{number}_{case.operator}"))
        done = subprocess.run(
            [binary, "verify", "--json", *Path(scratch).iterdir()], stdout=subprocess.PIPE, check=False
        )
    cases = json.loads(done.stdout)["cases"]
    failed = [case for case in cases if case["status"] != "pass"]
    print(*failed, f"{len(cases) - len(failed)} of {len(cases)} quantised cases pass", sep="\n")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
