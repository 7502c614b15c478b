"""Time NumPy and PyTorch on the array rows. Prints {row: {peer: microseconds}} as JSON."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Form = Callable[..., object]

RNG = np.random.default_rng(0)


def normal(*shape: int, dtype: type[Any] = np.float32) -> Array:
    """Returns standard normal samples."""
    return RNG.standard_normal(shape, dtype)


def microseconds(call: Callable[[], object]) -> float:
    """Returns the median time of a call. Short calls are timed in batches of 0.2 ms."""
    call()
    start = time.perf_counter()
    call()
    batch = max(1, int(2e-4 / (time.perf_counter() - start)))
    times: list[float] = []
    stop = time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    time.sleep(0.12)  # Lets this library's threads stop spinning before the other is timed.
    return round(statistics.median(times) * 1e6, 2)


def rows() -> Iterator[tuple[str, Sequence[Array], Form, Form]]:
    """Yields (name, inputs, NumPy form, PyTorch form). Every form allocates its result."""
    for n in (1 << 8, 1 << 16, 1 << 20, 1 << 24):
        a, b, c = normal(n), normal(n), normal(n)
        yield f"add_{n}", (a, b), np.add, torch.add
        yield f"exp_{n}", (a,), np.exp, torch.exp
        yield f"sum_{n}", (a,), np.ndarray.sum, torch.sum
        yield f"argmax_{n}", (a,), np.ndarray.argmax, torch.argmax
        yield (
            f"chain_{n}",
            (a, b, c),
            lambda a, b, c: np.tanh(a * b + c) * a,
            lambda a, b, c: torch.tanh(a * b + c) * a,
        )
    square, line = normal(2048, 2048), normal(1 << 20)
    yield "transpose_copy", (square,), lambda m: m.T.copy(), lambda m: m.T.contiguous()
    yield "sum_axis_0", (square,), lambda m: m.sum(0), lambda m: m.sum(0)
    yield "var_axis_1", (square,), lambda m: m.var(1), lambda m: m.var(1)
    yield "broadcast_narrow", (normal(65536, 4), normal(4)), np.add, torch.add
    yield "gather_rows", (square, RNG.integers(0, 2048, 2048)), lambda m, i: m[i], lambda m, i: m[i]
    yield "mask", (line, line > 0), lambda v, k: v[k], lambda v, k: v[k]
    yield "sort", (line,), np.sort, torch.sort
    yield "argsort", (line,), np.argsort, torch.argsort
    yield "cumsum", (line,), np.cumsum, lambda v: v.cumsum(0)
    for n in (16, 64, 256, 1024):
        yield f"matmul_f32_{n}", (normal(n, n), normal(n, n)), np.matmul, torch.matmul
    yield "matmul_f64_1024", [normal(1024, 1024, dtype=np.float64) for _ in range(2)], np.matmul, torch.matmul


def measure(inputs: Sequence[Array], with_numpy: Form, with_torch: Form) -> dict[str, float]:
    """Times both forms of a row on the same memory."""
    tensors = [torch.from_numpy(array) for array in inputs]
    return {
        "numpy": microseconds(lambda: with_numpy(*inputs)),
        "torch": microseconds(lambda: with_torch(*tensors)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="the default is all")
    parser.add_argument("--threads", type=int, default=2, help="for PyTorch")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    chosen = (row for row in rows() if not args.rows or row[0] in args.rows)
    print(json.dumps({name: measure(inputs, *forms) for name, inputs, *forms in chosen}))
