"""Loading, limits, reports, saving and pickling."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import nd4r
from models import COUNT, OUTER, model, product, whole_numbers

WEIGHTS, X = whole_numbers(200, 100), whole_numbers(7, 200, seed=1)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    (tmp_path / "product.onnx").write_bytes(product(WEIGHTS))
    return tmp_path / "product.onnx"


def check(program: nd4r.Program) -> None:
    assert_array_equal(program.run({"x": X})["y"], X @ WEIGHTS)


def test_loading(path: Path) -> None:
    contents = path.read_bytes()
    for source in (path, str(path), contents, bytearray(contents), memoryview(contents)):
        check(nd4r.load(source))
    program = nd4r.load(path, threads=3, memory_limit="1.5 MB")
    assert (program.threads, program.memory_limit) == (3, 1_500_000)
    assert program.inputs == (nd4r.Port("x", "float32", ("n", 200), is_sequence=False, is_optional=False),)
    assert [port.name for port in program.outputs] == ["y"]


@pytest.mark.parametrize(
    ("source", "options", "kind", "message"),
    [
        ("missing.onnx", {}, FileNotFoundError, "missing.onnx: "),
        ("missing.nd4r", {}, FileNotFoundError, "missing.nd4r: "),
        (b"", {}, ValueError, "it is empty"),
        (product(WEIGHTS)[:-999], {}, ValueError, "truncated"),
        (b"\x89ND4R\r\n\x1a", {}, ValueError, "truncated"),
        (model("(float x) => (float y) { y = Fancy(x) }"), {}, NotImplementedError, "Fancy"),
        (product(WEIGHTS), {"memory_limit": 1000}, MemoryError, "of the 1.0 kB allowed"),
        (COUNT, {"memory_limit": "plenty"}, ValueError, "expected a size"),
        (COUNT, {"memory_limit": -1}, ValueError, "expected a size"),
        (COUNT, {"threads": 0}, ValueError, "cannot run on 0 threads"),
        (COUNT, {"threads": -1}, ValueError, "negative"),
        (7, {}, TypeError, "int"),
    ],
    ids=lambda value: "model" if isinstance(value, bytes) else None,
)
def test_what_cannot_be_loaded(source: object, options: dict, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        nd4r.load(source, **options)


def test_a_run_is_held_to_its_memory() -> None:
    program, x = nd4r.load(OUTER, memory_limit="1MB"), whole_numbers(1000, 1)
    with pytest.raises(MemoryError, match=r'4\.0 MB more is needed.*1\.0 MB allowed.*\n  in Mul "outer"'):
        program.run({"x": x})
    for _ in range(5):
        assert_array_equal(program.run({"x": x[:400]})["y"], x[:400] * x[:400].T)
    with pytest.raises(MemoryError):
        nd4r.load(OUTER).run({"x": np.broadcast_to(np.float32(1), (10**7, 1))})


def test_a_run_is_held_to_its_time() -> None:
    program = nd4r.load(COUNT)
    with pytest.raises(TimeoutError, match="10ms"):
        program.run({"n": 2**62, "x": [0, 1]}, timeout=0.01)
    with pytest.raises(ValueError, match="-1 seconds"):
        program.run({"n": 1, "x": [0, 1]}, timeout=-1)
    assert program.run({"n": 3, "x": [0, 1]}, timeout=float("inf"))["y"].tolist() == [3, 4]


def test_estimates() -> None:
    program = nd4r.load(OUTER)
    estimate = program.estimate({"x": (1_000_000, 1)})
    assert (estimate.inputs, estimate.activations, estimate.caveats) == (4 * 10**6, 4 * 10**12, ())
    assert estimate.peak_bytes == estimate.weights + estimate.inputs + estimate.activations + estimate.scratch
    assert [(step.node, step.shape) for step in estimate.steps] == [('Mul "outer"', (10**6, 10**6))]
    assert estimate.time_ms > 1000 and "4.0 TB" in str(estimate)
    for wrong, message in (
        (None, "must be given"),
        ({"x": [3, 2]}, "must be float32"),
        ({"x": [-1]}, "not a shape"),
    ):
        with pytest.raises(ValueError, match=message):
            program.estimate(wrong)

    loop = nd4r.load(COUNT)
    assert [(it.cycles, it.is_exact) for it in loop.estimate({"n": np.int64(50)}).frames] == [(50, True)]
    assert "count" in loop.estimate().caveats[0]


def test_profiles() -> None:
    profile = nd4r.load(COUNT).profile({"n": 50, "x": [0, 0]}, runs=3)
    assert (profile.runs, [(it.name, it.cycles) for it in profile.frames]) == (3, [("count", 150)])
    assert [(it.calls, it.frame) for it in profile.steps if "Add" in it.node] == [(150, 0)]
    assert 'loop "count": 50 cycles' in str(profile)

    tight, inputs = nd4r.load(product(WEIGHTS), memory_limit="1MB"), {"x": X}
    check(tight)
    assert tight.profile(inputs).steps[0].shape == (7, 100)
    with pytest.raises(ValueError, match="at least one run"):
        tight.profile(inputs, runs=0)


@pytest.mark.filterwarnings("error")
def test_saving_and_pickling(path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(path.parent)
    onnx.save(onnx.load(path), "split.onnx", save_as_external_data=True)
    nd4r.load(path).save("saved.nd4r", {"x": (7, 200)})
    sources = (path.name, "split.onnx", "saved.nd4r", path.read_bytes(), Path("saved.nd4r").read_bytes())
    programs = [nd4r.load(source, threads=3, memory_limit=10**6) for source in sources]
    monkeypatch.chdir(path.anchor)
    for program in programs:
        copy = pickle.loads(pickle.dumps(program))
        assert (type(copy), copy.threads, copy.memory_limit) == (nd4r.Program, 3, 10**6)
        check(copy)
        for original in (program, copy):
            original.save(path.with_name("again.nd4r"))
            check(nd4r.load(path.with_name("again.nd4r")))


def test_a_failed_save_leaves_the_old_file(path: Path) -> None:
    program, before = nd4r.load(path), path.read_bytes()
    with pytest.raises(ValueError, match="cannot have shape"):
        program.save(path, {"x": (7, 3)})
    with pytest.raises(FileNotFoundError, match="nowhere"):
        program.save(path.parent / "nowhere" / "product.nd4r")
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_program_outlives_its_file(path: Path, is_compiled: bool) -> None:
    def write(weights: np.ndarray) -> None:
        path.write_bytes(product(weights))
        if is_compiled:
            nd4r.load(path).save(path)

    write(WEIGHTS)
    program = nd4r.load(path)
    write(WEIGHTS)
    with warnings.catch_warnings(action="error"):
        pickle.dumps(program)
    write(-WEIGHTS)
    with pytest.warns(RuntimeWarning, match=r"will load only in nd4r .*product\.onnx has changed"):
        check(pickle.loads(pickle.dumps(program)))
    path.unlink()
    with pytest.warns(RuntimeWarning, match=r"will load only in nd4r .*product\.onnx"):
        program.save(path)
    check(nd4r.load(path))
