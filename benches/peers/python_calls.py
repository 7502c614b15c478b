"""Time the Python package: python_calls.py ND4R_BINARY CASE...

A tiny model's call is set beside ONNX Runtime's, and each case's run beside the same run from Rust.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import parser

import nd4r
from race import time_nd4r

TINY = {
    "one Add on 4 floats": ("(float[1, 4] x) => (float[1, 4] y) { y = Add(x, x) }", "x"),
    "three inputs, two outputs": (
        """(float[n, 4] a, float[n, 4] b, float[n, 4] c) => (float[n, 4] y, int64[n, 1] best) {
            product = Mul(a, b)
            sum = Add(product, c)
            y = Softmax(sum)
            best = ArgMax <axis = 1> (y)
        }""",
        "abc",
    ),
}


def median_seconds(call: Callable[[], object], seconds: float, calls_per_sample: int = 1) -> float:
    """Returns the median time of a call, after one to warm up."""
    call()
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        for _ in range(calls_per_sample):
            call()
        times.append((time.perf_counter() - start) / calls_per_sample)
    return statistics.median(times)


def tiny(title: str, graph: str, names: str) -> None:
    """Prints the microseconds of a call, with both libraries' default options."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}').SerializeToString()
    feed = {name: np.ones((1, 4), np.float32) for name in names}
    program, session = nd4r.load(model), onnxruntime.InferenceSession(model)
    np.testing.assert_allclose(program.run(feed)["y"], session.run(None, feed)[0], rtol=1e-6)
    calls = partial(program.run, feed), partial(session.run, None, feed)
    rounds = [[median_seconds(call, 0.2, 100) * 1e6 for call in calls] for _ in range(5)]
    ours, theirs = np.median(rounds, axis=0)
    print(f"{title}: nd4r {ours:.2f} us, ONNX Runtime {theirs:.2f} us", flush=True)


def network(binary: str, case: Path, threads: int, rounds: int) -> None:
    """Prints the milliseconds of a run. Each round loads afresh on both sides, which take turns."""
    model, feed = case / "model.onnx", {file.stem: np.load(file) for file in case.glob("inputs/*.npy")}
    pairs = [
        (
            median_seconds(partial(nd4r.load(model, threads=threads).run, feed), 1) * 1e3,
            time_nd4r(binary, model, case, threads)["median_ms"],
        )
        for _ in range(rounds)
    ]
    python, rust = np.median(pairs, axis=0)
    print(f"{case.name}: Python {python:.3f} ms, Rust {rust:.3f} ms, {python / rust - 1:+.1%}", flush=True)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("binary")
    options.add_argument("cases", nargs="*", type=Path)
    options.add_argument("--threads", type=int, default=2)
    options.add_argument("--rounds", type=int, default=5)
    args = options.parse_args()
    for title, (graph, names) in TINY.items():
        tiny(title, graph, names)
    for case in args.cases:
        network(args.binary, case, args.threads, args.rounds)
