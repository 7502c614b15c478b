"""Check single ONNX nodes with random attributes, shapes and opsets through `nd4r verify`.

The onnx package's reference evaluator gives the expected values. Where it departs from the specification or
lacks a feature, the case says so, and ONNX Runtime or a plainer node gives them. Each run prints those
reasons with their counts.
"""

import argparse
import json
import os
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnx_axes
import onnx_general
import onnx_quantized
import onnx_sequences
import onnx_tables
import onnx_windows
from conformance import verify
from onnx_draw import Array, Case, Draw, Family

# How many cases of each family are drawn.
FAMILIES: dict[Family, int] = (
    onnx_windows.FAMILIES
    | onnx_sequences.FAMILIES
    | onnx_quantized.FAMILIES
    | onnx_tables.FAMILIES
    | onnx_axes.FAMILIES
    | onnx_general.FAMILIES
)
# Relative and absolute. The values are near 1, and a sum of them may cancel.
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-5}


def build(case: Case, draw: Draw | None = None) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Returns the case's model and inputs.

    With a draw, it varies what may not change the result: which inputs are constants, whether their shapes
    are fixed, and whether the first lies with axis 1 innermost, as the output of a convolution does.
    """
    names = ["" if array is None else f"x{place}" for place, array in enumerate(case.inputs)]
    while not names[-1]:
        names.pop()
    outputs = [f"y{place}" for place in range(case.outputs)]
    domain, _, op = case.op.rpartition(".")
    nodes = [helper.make_node(op, names, outputs, domain=domain, **case.attributes)]
    feed = {f"x{place}": array for place, array in enumerate(case.inputs) if array is not None}
    fixed = [f"x{place}" for place in case.constant] or (list(feed)[1:] if draw and draw.chance() else [])
    constants = [numpy_helper.from_array(feed.pop(name), name) for name in fixed if name in feed]
    if draw and "x0" in feed and (rank := feed["x0"].ndim) > 2 and draw.chance():
        feed["last"] = np.moveaxis(feed.pop("x0"), 1, -1)
        nodes.insert(
            0, helper.make_node("Transpose", ["last"], ["x0"], perm=[0, rank - 1, *range(1, rank - 1)])
        )
    dynamic = draw and draw.chance()
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None] * array.ndim if dynamic else array.shape,
        )
        for name, array in feed.items()
    ]
    graph = helper.make_graph(
        nodes, case.op, declared, [onnx.ValueInfoProto(name=y) for y in outputs], constants
    )
    opsets = [helper.make_opsetid(*opset) for opset in {"": 21, domain: case.opset}.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feed


def expected(case: Case) -> list[Array]:
    """Returns the outputs that the case's judge gives."""
    if case.equal:
        return expected(case.equal)
    model, feed = build(case)
    if case.dispute is None:
        return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed))


def write(folder: Path, case: Case, draw: Draw) -> None:
    """Writes a case in the layout of ONNX's tests."""
    (model, feed), outputs, data = build(case, draw), expected(case), folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for role, arrays in (("input", feed.values()), ("output", outputs)):
        for place, array in enumerate(arrays):
            (data / f"{role}_{place}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    tolerance = max(TOLERANCES.get(output.dtype.name, 0) for output in outputs)
    (folder / "data.json").write_text(json.dumps({"rtol": tolerance, "atol": tolerance + case.slack}))


def describe(case: Case) -> str:
    """Returns the node on one line, with the values of short lists."""
    inputs = [
        x if x is None else x.tolist() if x.ndim < 2 else f"{x.dtype}{list(x.shape)}" for x in case.inputs
    ]
    attributes = {name: value for name, value in case.attributes.items() if value is not None}
    return f"{case.op}-{case.opset} {inputs} {attributes}"


def main(binary: Path, seed: int, chosen: list[str]) -> int:
    """Prints the failures and the totals, and returns the exit status."""
    cases = {}
    onnxruntime.set_default_logger_severity(3)
    warnings.simplefilter("ignore", RuntimeWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for family, count in FAMILIES.items():
            for number in range(count if not chosen or family.__name__ in chosen else 0):
                name = f"{family.__name__}_{number}"
                draw = Draw(f"{seed} {name}")
                cases[name] = family(draw)
                try:
                    write(Path(scratch, name), cases[name], draw)
                except Exception as error:
                    error.add_note(f"while judging {name}: {describe(cases[name])}")
                    raise
        failures = [verdict for verdict in verify(binary, Path(scratch)) if verdict["status"] != "pass"]
    for verdict in failures:
        print(f"FAILED {verdict['name']}: {describe(cases[verdict['name']])}\n  {verdict['message']}")
    disputes = Counter(f"{case.op}: {case.dispute}" for case in cases.values() if case.dispute)
    for dispute, count in sorted(disputes.items()):
        print(f"{count:4} cases of {dispute}")
    print(f"{len(cases) - len(failures)} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the nd4r command")
    parser.add_argument("families", nargs="*", help="only these")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.exit(main(arguments.binary, arguments.seed, arguments.families))
