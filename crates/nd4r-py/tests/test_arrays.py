"""What goes into a run, and what comes out."""

import gc
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import nd4r
from models import identity, model, product, resnet18, whole_numbers

PLAIN = [np.dtype(code) for code in "?BHILQbhilqefdFD"]
SMALL = ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn", "int4", "uint2"]
WEIGHTS = whole_numbers(3, 2)
PRODUCT = nd4r.load(product(WEIGHTS))


def test_resnet18_agrees_with_onnx_runtime(tmp_path: Path) -> None:
    path, x = tmp_path / "resnet18.onnx", np.random.default_rng(0).random((2, 3, 224, 224), np.float32)
    path.write_bytes(resnet18())
    [expected] = onnxruntime.InferenceSession(path).run(None, {"x": x})
    [logits] = nd4r.load(path).run({"x": x}).values()
    assert_allclose(logits, expected, atol=1e-4 * abs(expected).max())


def layouts(array: NDArray) -> list[NDArray]:
    swapped, read_only = array.astype(array.dtype.newbyteorder()), array.copy()
    read_only.flags.writeable = False
    misaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    records = np.zeros(array.shape, [("value", array.dtype), ("gap", array.real.dtype)])
    records["value"] = array
    views = [array.T, array[::-1, 1::2, ::-3], array[:, :0], array[2, 1, 3, ...], array[:1, ::-1, None]]
    repeated = np.broadcast_to(array[0, :, :1], (2, 4, 7))
    return [array, *views, repeated, read_only, swapped, swapped[::-2].T, misaligned, records["value"]]


@pytest.mark.parametrize("dtype", PLAIN, ids=lambda dtype: dtype.char)
def test_every_type_in_every_layout(dtype: np.dtype) -> None:
    program = nd4r.load(identity(np.dtype(dtype.name)))
    for x in layouts(
        (np.arange(60) % 7 * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype).reshape(3, 4, 5)
    ):
        y = program.run({"x": x})["y"]
        assert_array_equal(y, x.astype(dtype), strict=True)
        assert y.flags.c_contiguous and y.flags.writeable and not np.shares_memory(x, y)


@pytest.mark.parametrize("name", SMALL)
def test_types_that_numpy_lacks(name: str) -> None:
    x = np.array([[1, 2], [2, 2], [1, 1]], getattr(ml_dtypes, name)).T
    assert_array_equal(nd4r.load(identity(x.dtype)).run({"x": x})["y"], x, strict=True)


def test_numpy_is_all_that_is_needed(tmp_path: Path) -> None:
    path = tmp_path / "narrow.onnx"
    path.write_bytes(model("(float[1] x) => (bfloat16[1] y) { y = Cast <to = 16> (x) }"))
    script = """if True:
        import sys
        sys.modules.update(ml_dtypes=None, onnx=None, pyspark=None, typing_extensions=None)
        import nd4r
        nd4r.load(sys.argv[1]).run({"x": [1]})"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)
    assert done.stderr.endswith("ImportError: NumPy has no bfloat16: install ml_dtypes for it\n")


def test_inputs_and_outputs_are_not_copied() -> None:
    """The engine's copies would exceed the limit, and NumPy's would be traced."""
    total = model("(float[m, n] x) => (float[m, 1] y) <int64[1] axes = {1}> { y = ReduceSum(x, axes) }")
    program, x = nd4r.load(total, memory_limit="1MB"), whole_numbers(20_000, 100)
    expected = [view.sum(1, keepdims=True) for view in (x, x.T, x[::-1, ::2])]
    tracemalloc.start()
    sums = [program.run({"x": view})["y"] for view in (x, x.T, x[::-1, ::2])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    for found, wanted in zip(sums, expected, strict=True):
        assert_array_equal(found, wanted)


def test_outputs_are_the_callers_own() -> None:
    graph = """(float[2] x) => (float[2] constant, float[2] once, float[2] again, seq(float[2]) twice) {
        constant = Identity(w)
        once = Neg(x)
        again = Identity(once)
        twice = SequenceConstruct(w, w)
    }"""
    program, kept = nd4r.load(model(graph, w=np.float32([1, 2]))), []
    for turn in range(3):
        *tensors, twice = program.run({"x": np.float32([turn, 5])}).values()
        for array in (*tensors, *twice):
            array[...] += 10
        kept.append([*tensors, *twice])
    del program
    gc.collect()
    assert_array_equal(
        kept, [[[11, 12], [10 - turn, 5], [10 - turn, 5], [11, 12], [11, 12]] for turn in range(3)]
    )


def test_an_input_that_was_changed_in_place_is_read_again() -> None:
    program = nd4r.load(model("(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"))
    inputs = {"x": np.zeros(6, np.float32), "shape": np.array([2, 3])}
    assert program.run(inputs)["y"].shape == (2, 3)
    inputs["shape"][:] = 6, 1
    assert program.run(inputs)["y"].shape == (6, 1)


def test_sequences_and_optionals() -> None:
    graph = """(seq(int32) list, optional(int32[n]) maybe)
        => (seq(int32) same, bool has, optional(int32[n]) it) {
        same = Identity(list)
        has = OptionalHasElement(maybe)
        it = Identity(maybe)
    }"""
    program = nd4r.load(model(graph))
    assert [(port.is_sequence, port.is_optional) for port in program.inputs] == [(True, False), (False, True)]
    same, has, it = program.run({"list": [np.int32([[1, 2]]).T, [3]], "maybe": [4]}).values()
    assert ([array.tolist() for array in same], has, it.tolist()) == ([[[1], [2]], [3]], True, [4])
    for absent in ({}, {"maybe": None}):
        assert program.run({"list": (), **absent}) == {"same": [], "has": False, "it": None}
    with pytest.raises(ValueError, match=r'input "list" must be .*, but found a list of float64'):
        program.run({"list": [np.zeros(1)]})


def test_python_numbers_take_the_inputs_type() -> None:
    assert_array_equal(PRODUCT.run(MappingProxyType({"x": [[1, 0.5, 0]]}))["y"], [[1, 0.5, 0]] @ WEIGHTS)
    program = nd4r.load(identity(np.dtype(np.uint8)))
    for x in (7, [7.0], np.uint8(7), memoryview(b"\7")):
        assert program.run({"x": x})["y"].item() == 7
    for lossy in (256, -1, [0.5], float("nan"), 1j, 2**70, np.int64(7)):
        with pytest.raises(ValueError, match='input "x" must be uint8, but found'):
            program.run({"x": lossy})


@pytest.mark.parametrize(
    ("x", "found"),
    [
        (np.zeros((2, 3)), "float64[2, 3]"),
        (np.zeros((2, 4), np.float32), "float32[2, 4]"),
        (np.zeros(3, ">f4"), "float32[3]"),
        (np.zeros((1, 3), object), "object[1, 3]"),
        (np.zeros((1, 3), "M8[s]"), "datetime64[s][1, 3]"),
        (np.zeros((1, 3), ml_dtypes.float8_e3m4), "float8_e3m4[1, 3]"),
        (np.zeros((1, 3), "V4"), "|V4[1, 3]"),
        ("text", "<U4[]"),
        ([[1, 2, 3], [4]], "a list that is no array: "),
        (None, "nothing: it is missing"),
        (np.zeros([1] * 33, np.float32), ""),
    ],
)
def test_a_wrong_input_is_named(x: object, found: str) -> None:
    with pytest.raises(ValueError, match=re.escape(f'input "x" must be float32[n, 3], but found {found}')):
        PRODUCT.run({"x": x})


def test_wrong_names() -> None:
    with pytest.raises(ValueError, match=re.escape('no input is named "z"; the inputs are ["x"]')):
        PRODUCT.run({"z": np.zeros(1)})
    with pytest.raises(ValueError, match="it is missing"):
        PRODUCT.run({})
    for inputs in ([np.zeros(1)], {0: np.zeros(1)}):
        with pytest.raises(TypeError):
            PRODUCT.run(inputs)


def test_a_failing_node_is_named_and_the_program_runs_on() -> None:
    program = nd4r.load(model("(int64 i) => (float y) { [pick] y = Gather(w, i) }", w=np.float32([5, 6])))
    with pytest.raises(ValueError, match='in Gather "pick"'):
        program.run({"i": 2})
    assert program.run({"i": 1}) == {"y": 6}
