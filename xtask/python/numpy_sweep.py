"""Time nd4r beside NumPy over types and layouts: numpy_sweep.py PATH_TO_NUMPY_CHECK [FILTER] [--all].

Build the program with `cargo build --release -p nd4r-numpy-check`. FILTER is a regular expression on row
names such as "sum 0 float16 transposed 448". Rows under half of NumPy's speed are listed, and fail the run.
"""

import argparse
import re
import statistics
import sys
import warnings
from collections.abc import Iterator
from time import perf_counter, sleep
from typing import Any

import numpy as np

from numpy_bridge import Array, Bridge, Case, Key, Over
from numpy_draw import laid_out
from numpy_table import IN_PLACE, TABLE

FLOOR = 0.5
SIDES = [16, 448]
TYPES = ["float32", "float64", "float16", "int32"]
LAYOUTS = {
    "contiguous": "contiguous",
    "strided": "stepped",
    "transposed": "fortran",
    "broadcast": "broadcast",
}
# The seconds for each side of a row. A row that seems slow gets a longer second look, since noise only slows.
GLANCE, SECOND_LOOK = 0.0015, 0.02

Arguments = tuple[Any, ...]


def main() -> int:
    """Times the rows and prints the slow ones, slowest first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("filter", nargs="?", default="")
    parser.add_argument("--all", action="store_true", help="list every row")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    bridge, times = Bridge(options.program), []
    for name, case in rows():
        if re.search(options.filter, name):
            theirs, ours = numpy_time(case, GLANCE), bridge.best_time(case, GLANCE)
            if theirs / ours < FLOOR:
                theirs = min(theirs, numpy_time(case, SECOND_LOOK))
                sleep(0.15)  # After a product, OpenBLAS's threads spin on the cores that nd4r would use.
                ours = min(ours, bridge.best_time(case, SECOND_LOOK))
            times.append((theirs / ours, name, ours, theirs))
    for ratio, name, ours, theirs in times if options.all else sorted(row for row in times if row[0] < FLOOR):
        print(f"{ratio:6.2f}x  {name:48} {ours * 1e6:9.2f} us against NumPy's {theirs * 1e6:9.2f} us")
    slow, mean = sum(row[0] < FLOOR for row in times), statistics.geometric_mean(row[0] for row in times)
    print(f"{len(times)} rows at {mean:.2f}x NumPy's speed (geometric mean), {slow} under {FLOOR}x")
    return 1 if slow else 0


def numpy_time(case: Case, seconds: float) -> float:
    """Times as `best_time` in xtask/numpy does."""
    function, arguments = TABLE[case.name][0], case.arguments
    best, spent, batch, batches = np.inf, 0.0, 1, 0
    while spent < seconds or batches < 2:
        start = perf_counter()
        for _ in range(batch):
            function(*arguments)
        time = perf_counter() - start
        best, spent, batches = min(best, time / batch), spent + time, batches + 1
        batch *= 2 if time < seconds / 16 else 1
    return best


def rows() -> Iterator[tuple[str, Case]]:
    """Each row's name and call."""
    random = np.random.default_rng(0)
    for side in SIDES:
        for dtype in TYPES:
            a, b = (random.uniform(0.5, 999 if dtype == "int32" else 2, (2, side, side)) + 0.5).astype(dtype)
            for label, layout in LAYOUTS.items():
                x = laid_out(a, layout)
                for names, arguments in calls(x, b, layout):
                    for name in names.split(", "):
                        call = name.split()[0]
                        own = (laid_out(a, layout), *arguments[1:]) if call in IN_PLACE else arguments
                        yield f"{name} {dtype} {label} {side}", Case(call, own)
            for name, arguments in constructors(side, dtype):
                yield f"{name} {dtype} new {side}", Case(name, arguments)


def calls(x: Array, y: Array, layout: str) -> Iterator[tuple[str, Arguments]]:
    """`x` has the row's layout and `y` is contiguous. A name is that of a call, and then any remarks."""
    random, side = np.random.default_rng(1), len(x)
    mask, picks = y > np.median(y), random.integers(0, side, side)
    vector = laid_out(x.ravel(), layout)
    yield "try_neg, abs, sqrt, exp, log, sin, tanh, arctan, floor, isnan, copy", (x,)
    yield "tan, sinh, arcsinh, cbrt, log10, exp2", (x,)
    yield "arcsin", (laid_out(x / x.max(), layout),)
    yield "try_add, try_div, floor_divide, maximum, less, logical_and, arctan2", (x, y)
    yield "try_mul number, pow number", (x, 3)
    yield "try_add column", (x, y[:, :1].copy())
    yield "try_add mixed", (x, y.astype(np.int16))
    yield "if_else", (mask, x, y)
    yield "clip", (x, 1, 2)
    yield "cast", (x, "float32" if x.dtype == np.float64 else "float64")
    for label, axis in ("all", None), ("0", 0), ("1", 1):
        yield (
            ", ".join(f"{name} {label}" for name in ("sum", "max", "argmax", "any", "cumsum")),
            (x, Over(axis)),
        )
        yield f"var {label}", (x, Over(axis), 0)
    yield "mean 0, nansum 0, count_nonzero 0", (x, Over(0))
    yield "prod 1, nanmax 1, nanmean 1", (x, Over(1))
    yield "norm", (x, 2, Over(1))
    yield "sort 0", (x, Over(0))
    yield "sort 1, argsort 1, median 1", (x, Over(1))
    yield "unique, nonzero, flatnonzero", (x,)
    yield "searchsorted", (np.sort(y[0]), x, "left")
    yield "histogram", (x, 50, None)
    yield "diff", (x, 1, 1)
    yield "gradient", (x, 1.0, 0)
    yield "interp", (x, np.linspace(0, 3, 16), y[0, :16])
    yield "convolve", (vector, y[0, :9], "same")
    yield "concat", ([x, y], 1)
    yield "stack", ([x, y], 2)
    yield "pad", (x, [2], "Reflect")
    yield "tile", (x, [1, 2])
    yield "repeat", (x, [2], 1)
    yield "roll", (x, [5], [1])
    yield "triu", (x, 0)
    yield "take 0", (x, picks, 0)
    yield "take 1", (x, picks, 1)
    yield "take_along_axis", (x, random.integers(0, side, x.shape), 1)
    yield "get mask", (x, Key((mask,)))
    yield "get points", (x, Key((picks, picks[::-1].copy())))
    yield "get slice", (x, Key((slice(1, None), slice(None, None, 2))))
    yield "scatter", (x, Key((picks,)), y, "Add")
    yield "segment_sum", (x, picks, side)
    yield "matmul vector", (x, y[0])
    yield "matmul", (x[:64], y[:, :64])
    yield "dot", (vector, y.ravel())
    yield "outer", (x[0], y[0])
    yield "einsum", ("ij,ij->i", [x, y])
    yield "cov", (x[:32], 1)
    if x.flags.writeable:
        yield "update", (x, "Add", y)
        yield "set mask", (x, Key((mask,)), 1)
        yield "set rows", (x, Key((picks,)), y)
        yield "set slice", (x, Key((slice(None, None, 2),)), y[::2])
    if x.dtype.kind == "i":
        yield "try_bitand, try_rem", (x, y)
        yield "try_shl", (x, 3)
        yield "bincount", (vector, 0)
    else:
        yield "pow", (x, y)
        yield "softmax", (x, 1)
        yield "logsumexp", (x, Over(0))
        yield "cdist", (x[:16], y[:16], "Euclidean")


def constructors(side: int, dtype: str) -> Iterator[tuple[str, Arguments]]:
    """The calls that take no array."""
    yield "full", ([side, side], 7, dtype)
    yield "eye", (side, side, 0, dtype)
    yield "arange", (0, side * side, 1, dtype)
    yield "linspace", (0.0, 9.0, side * side, dtype)
    for name in {"int32": ["integers"], "float16": []}.get(dtype, ["uniform", "normal"]):
        yield name, ([side, side], dtype)
    if dtype == "int32":
        yield "permutation", (side * side,)


if __name__ == "__main__":
    sys.exit(main())
