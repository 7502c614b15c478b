"""Write the onnx package's node tests: node_tests.py OUT writes OUT/NAME/{model.onnx, test_data_set_N}."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

Proto = onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto | onnx.MapProto

CONVERTERS: dict[str | None, Callable[..., Proto]] = {
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


def to_proto(value: object, info: onnx.ValueInfoProto) -> Proto:
    """Returns a test's input or output as the message that its declared type calls for."""
    if isinstance(value, onnx.TensorProto):
        return value
    convert: Callable[..., Proto] = CONVERTERS.get(info.type.WhichOneof("value"), numpy_helper.from_array)
    return convert(value, info.name)


def write(root: Path) -> None:
    """Writes a folder for each test, with a data.json where its tolerances are not the usual ones."""
    with warnings.catch_warnings(action="ignore"):  # The tests overflow and divide by zero on purpose.
        tests = load_model_tests(kind="node")
    for test in tests:
        if test.model is None or test.data_sets is None:
            raise RuntimeError(f"{test.name} has no model or no data: this script is for onnx 1.24")
        case, ports = root / test.name, (test.model.graph.input, test.model.graph.output)
        for number, data in enumerate(test.data_sets):
            folder = case / f"test_data_set_{number}"
            folder.mkdir(parents=True, exist_ok=True)
            for role, values, infos in zip(("input", "output"), data, ports, strict=True):
                for index, (value, info) in enumerate(zip(values, infos, strict=False)):
                    (folder / f"{role}_{index}.pb").write_bytes(to_proto(value, info).SerializeToString())
        onnx.save(test.model, case / "model.onnx")
        if (test.rtol, test.atol) != (1e-3, 1e-7):
            (case / "data.json").write_text(f'{{"rtol": {test.rtol}, "atol": {test.atol}}}')


if __name__ == "__main__":
    write(Path(sys.argv[1]))
