"""Write seeds for the `onnx` fuzz target: fuzz_seeds.py TESTS OUT, where node_tests.py has written TESTS."""

import sys
from pathlib import Path

import onnx

LARGEST = 2048


def with_constant_inputs(model: onnx.ModelProto, data: Path) -> onnx.ModelProto:
    """Returns the model with its inputs as initialisers, so that compiling it also runs its kernels."""
    for position, info in enumerate(model.graph.input):
        if info.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(data / f"input_{position}.pb")
            tensor.name = info.name
            model.graph.initializer.append(tensor)
    return model


def write(tests: Path, out: Path) -> None:
    """Writes each small test as it is, and with constant inputs."""
    out.mkdir(parents=True, exist_ok=True)
    for case in tests.iterdir():
        model = onnx.load(case / "model.onnx")
        plain = model.SerializeToString()
        constant = with_constant_inputs(model, case / "test_data_set_0").SerializeToString()
        for name, seed in ((case.name, plain), (f"{case.name}_constant", constant)):
            if len(seed) <= LARGEST:
                (out / name).write_bytes(seed)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
