"""The onnx package's own test runner, on its node tests and its simple models."""

import tomllib
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx.backend.test import BackendTest

from models import model
from nd4r import backend

GAPS = tomllib.loads((Path(__file__).parents[3] / "xtask/python/conformance_gaps.toml").read_text())["gap"]

with warnings.catch_warnings(action="ignore"):  # The tests overflow and divide by zero on purpose.
    runner = BackendTest(backend, __name__)
for gap in GAPS:
    (runner.exclude if gap["status"] == "random" else runner.xfail)(f"^test_({'|'.join(gap['cases'])})_cpu$")
# The runner asks for the length of each tensor in a sequence, and this one expects a scalar there.
runner.xfail("^test_loop16_seq_none_cpu$")
cases = runner.test_cases
for case in cases.values():
    for name in [name for name in vars(case) if name.endswith("_cuda")]:
        delattr(case, name)
del case
OnnxBackendNodeModelTest = cases["OnnxBackendNodeModelTest"]
OnnxBackendSimpleModelTest = cases["OnnxBackendSimpleModelTest"]

DIFFERENCE = onnx.load_from_string(model("(float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }"))


def test_inputs_go_by_position_or_by_name() -> None:
    prepared, a, b = backend.prepare(DIFFERENCE, threads=3), np.float32([5]), np.float32([3])
    assert prepared.program.threads == 3
    assert prepared.run([a, b])[0] == prepared.run({"b": b, "a": a})["y"] == 2
    assert backend.run_model(DIFFERENCE, (b, a))[0] == -2
    with pytest.raises(ValueError, match="found 3 inputs"):
        prepared.run([a, b, b])
    with pytest.raises(ValueError, match='input "b" must be'):
        prepared.run(a)


def test_single_nodes() -> None:
    x = np.float32([[1, 5], [7, 3]])
    assert_array_equal(
        backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [x, x[0, 1]])[0], x.clip(0, 5)
    )
    old = helper.make_node("ReduceSum", ["x"], ["y"], axes=[1])
    assert backend.run_node(old, [x], opset_version=11)["y"].tolist() == [[6], [10]]
    assert backend.run_node(helper.make_node("SequenceLength", ["all"], ["n"]), [[x, x, x]])[0] == 3
    binary = helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml", threshold=4.0)
    assert_array_equal(backend.run_node(binary, x)[0], x > 4)


def test_what_is_not_supported() -> None:
    assert backend.is_compatible(DIFFERENCE) and backend.supports_device("CPU")
    assert not backend.is_compatible(DIFFERENCE, "CUDA:0")
    assert not backend.is_compatible(onnx.load_from_string(model("(float x) => (float y) { y = Fancy(x) }")))
