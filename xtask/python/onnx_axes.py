"""Random nodes of the slice and reduction families."""

from math import prod
from typing import Any

import numpy as np

from onnx_draw import Array, Case, Draw, Family, integers

FAR = [-(2**63), -(2**31), 2**31 - 1, 2**63 - 1]
MOVED = ["float32", "float16", "float64", "int8", "int64"]


def tensor(d: Draw, dtypes: list[str], *, least_rank: int = 1, empty: float = 0.05) -> Array:
    """Draws a tensor that now and then has a long axis, or an empty one."""
    shape = d.sizes(d.randint(least_rank, 4), 1, 5)
    if shape and d.chance(0.3):
        shape[d.randrange(len(shape))] = d.randint(6, 70)
    if shape and d.chance(empty):
        shape[d.randrange(len(shape))] = 0
    return d.array(shape, d.choice(dtypes))


def some_axes(d: Draw, rank: int, opset: int, count: int | None = None) -> list[int]:
    """Draws distinct axes in any order. From opset 11 they may count from the end."""
    axes = d.sample(range(rank), d.randint(1, rank) if count is None else count)
    return [axis - rank * (opset >= 11 and d.chance()) for axis in axes]


def one_axis(d: Draw, rank: int, opset: int) -> int:
    """Draws an axis."""
    return some_axes(d, rank, opset, 1)[0]


def flag(d: Draw) -> int | None:
    """Draws a boolean attribute, or leaves it out."""
    return d.choice([0, 1, None])


def indices(d: Draw, shape: list[int], size: int, opset: int) -> Array:
    """Draws positions on an axis."""
    return np.asarray(d.numpy.integers(-size if opset >= 11 else 0, size, shape))


def slices(d: Draw) -> Case:
    """Slice, with bounds inside, outside and far outside the tensor."""
    opset, x = d.opset(7, 10, 11, 13), tensor(d, MOVED)
    axes = some_axes(d, x.ndim, opset) if d.chance(0.8) else None
    sizes = [x.shape[axis] for axis in axes or range(d.randint(1, x.ndim))]
    starts, ends = (
        [d.choice(FAR) if d.chance(0.2) else d.randint(-n - 2, n + 2) for n in sizes] for _ in "se"
    )
    steps = [d.choice([1, 1, 2, 3, 7, -1, -2, -5]) if opset >= 10 else 1 for _ in sizes]
    for place, (size, step) in enumerate(zip(sizes, steps, strict=True)):
        # Most random bounds would select nothing.
        if not range(size)[starts[place] : ends[place] : step] and d.chance(0.8):
            starts[place], ends[place] = ends[place], starts[place]
    if opset < 10:
        return Case("Slice", opset, [x], {"starts": starts, "ends": ends, "axes": axes})
    case = Case(
        "Slice",
        opset,
        [x, integers(starts), integers(ends), integers(axes) if axes else None, integers(steps)],
    )
    if any(step < 0 and start < -size for start, size, step in zip(starts, sizes, steps, strict=True)):
        # Written as the specification clamps it, since NumPy selects nothing from before the first element.
        clamped = integers([max(start, -size) for start, size in zip(starts, sizes, strict=True)])
        case.equal = Case("Slice", opset, [x, clamped, *case.inputs[2:]])
    return case


def split(d: Draw) -> Case:
    """Split by sizes, evenly, and with a short last part."""
    opset, x, count = d.opset(7, 11, 13, 18), tensor(d, MOVED), d.randint(1, 4)
    axis = one_axis(d, x.ndim, opset)
    size = x.shape[axis]
    fits = (count - 1) * -(-size // count) < size if opset >= 18 else size % count == 0
    if fits and d.chance():
        return Case("Split", opset, [x], {"axis": axis, "num_outputs": count if opset >= 18 else None}, count)
    sizes = np.diff([0, *sorted(d.sizes(count - 1, 0, size)), size]).tolist()
    if opset < 13:
        return Case("Split", opset, [x], {"axis": axis, "split": sizes}, count)
    return Case("Split", opset, [x, integers(sizes)], {"axis": axis}, count)


def gather(d: Draw) -> Case:
    """Gather, GatherElements and GatherND."""
    op, x = d.choice(["Gather", "GatherElements", "GatherND"]), tensor(d, MOVED, empty=0)
    opset = d.opset(7, 11, 13) if op == "Gather" else d.opset(12, 13)
    axis, outer = one_axis(d, x.ndim, opset), d.sizes(d.randint(0, 2), 1, 4)
    if op == "GatherND":
        batch = d.randrange(x.ndim)
        sizes = x.shape[batch : d.randint(batch + 1, x.ndim)]
        points = np.stack([indices(d, [*x.shape[:batch], *outer], size, opset) for size in sizes], -1)
        return Case(op, opset, [x, points], {"batch_dims": batch})
    if op == "GatherElements":
        outer = list(x.shape)
        outer[axis] = d.randint(1, 6)
    picked = indices(d, outer, x.shape[axis], opset).astype(d.choice(["int32", "int64"]))
    return Case(op, opset, [x, picked], {"axis": axis})


def scatter(d: Draw) -> Case:
    """ScatterElements and ScatterND. Only a reduction lets indices repeat."""
    opset, x = d.opset(11, 13, 16, 18), tensor(d, ["float32", "float64", "int64"], empty=0)
    reduction = d.choice([None, "add", "mul", "min", "max"][: 1 if opset < 16 else 3 if opset < 18 else 5])
    if d.chance():
        axis = one_axis(d, x.ndim, opset)
        at = indices(d, list(x.shape), x.shape[axis], opset) if reduction else d.array(x.shape).argsort(axis)
        at = at[tuple(slice(d.randint(1, size)) for size in x.shape)]
        updates = d.array(at.shape, x.dtype.name)
        return Case("ScatterElements", opset, [x, at, updates], {"axis": axis, "reduction": reduction})
    sizes = x.shape[: d.randint(1, x.ndim)]
    flat = d.numpy.choice(prod(sizes), d.randint(1, prod(sizes)), replace=reduction is not None)
    updates = d.array([len(flat), *x.shape[len(sizes) :]], x.dtype.name)
    points = np.stack(np.unravel_index(flat, sizes), -1)
    return Case("ScatterND", opset, [x, points, updates], {"reduction": reduction})


def pad(d: Draw) -> Case:
    """Pad in each mode, with widths that also crop."""
    opset, x = d.opset(7, 11, 13, 18, 19), tensor(d, ["float32", "float64"], empty=0)
    mode = d.choice(["constant", "edge", "reflect", "wrap"][: 4 if opset >= 19 else 3])
    axes = some_axes(d, x.ndim, opset) if opset >= 18 and d.chance() else None
    sizes = [x.shape[axis] for axis in axes or range(x.ndim)]
    kept = [d.randint(1, size) if d.chance(0.3) else size for size in sizes]
    cuts = [d.randint(0, size - left) for size, left in zip(sizes, kept, strict=True)]
    cuts += [size - left - cut for size, left, cut in zip(sizes, kept, cuts, strict=True)]
    widest = [min(left - 1 if mode == "reflect" else left + 2, 6) for left in kept]
    pads = [-cut or d.randint(0, most) for cut, most in zip(cuts, widest * 2, strict=True)]
    if opset < 11:
        value = d.choice([None, 1.5]) if mode == "constant" else None
        return Case("Pad", opset, [x], {"pads": pads, "mode": mode, "value": value})
    fill = d.array([], x.dtype.name) if d.chance() else None
    inputs = [x, integers(pads), fill, integers(axes) if axes else None]
    return Case("Pad", opset, inputs, {"mode": mode})


def reduce(d: Draw) -> Case:
    """The ten reductions, with their axes as an attribute, as an input, empty and absent."""
    kind = d.choice(["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
    opset, exact = d.opset(7, 11, 13, 18, 20), kind in ("L1", "Max", "Min", "Prod", "Sum", "SumSquare")
    # The evaluator gives int64 for the sum of squares of int32.
    whole = ["int64", "int64" if kind == "SumSquare" else "int32"] if exact else []
    dtypes = ["float32", "float32", "float64", *whole]
    # The evaluator has no LogSumExp of a scalar.
    x = tensor(d, dtypes, least_rank=int(kind == "LogSumExp"), empty=0.05 * (opset >= 18 and kind != "Mean"))
    x = np.asarray(abs(x)) if kind == "LogSum" else x
    axes = some_axes(d, x.ndim, opset) if x.ndim and d.chance(0.8) else None
    attributes: dict[str, Any] = {"keepdims": flag(d)}
    if opset < (13 if kind == "Sum" else 18):
        return Case(f"Reduce{kind}", opset, [x], attributes | {"axes": axes})
    given = integers(axes or []) if axes or d.chance() else None
    return Case(f"Reduce{kind}", opset, [x, given], attributes | {"noop_with_empty_axes": flag(d)})


def extreme(d: Draw) -> Case:
    """ArgMax, ArgMin and TopK, on values that often tie."""
    op, opset = d.choice(["ArgMax", "ArgMin", "TopK"]), d.opset(7, 10, 11, 12, 13)
    x = np.round(tensor(d, ["float32", "float64"], empty=0) * 2) + 0.0
    axis = one_axis(d, x.ndim, opset)
    if op != "TopK":
        last = flag(d) if opset >= 12 else None
        return Case(op, opset, [x], {"axis": axis, "keepdims": flag(d), "select_last_index": last})
    k = d.randint(1, x.shape[axis])
    if opset < 10:
        return Case(op, opset, [x], {"axis": axis, "k": k}, 2)
    return Case(op, opset, [x, integers([k])], {"axis": axis, "largest": flag(d) if opset >= 11 else None}, 2)


def cumulative(d: Draw) -> Case:
    """CumSum from either end."""
    opset, x = d.opset(11, 14), tensor(d, ["float32", "float64", "int64"], empty=0)
    axis = np.array(one_axis(d, x.ndim, opset), d.choice(["int32", "int64"]))
    return Case("CumSum", opset, [x, axis], {"exclusive": flag(d), "reverse": flag(d)})


def softmax(d: Draw) -> Case:
    """Softmax and its kin, which took all later axes together until opset 13."""
    op, opset = d.choice(["Softmax", "LogSoftmax", "Hardmax"]), d.opset(7, 11, 13)
    x = tensor(d, ["float32"], least_rank=2, empty=0)
    dispute = "the evaluator has only the meaning of opset 13" if opset < 13 else None
    return Case(
        op, opset, [x], {"axis": one_axis(d, x.ndim, opset) if d.chance(0.8) else None}, dispute=dispute
    )


FAMILIES: dict[Family, int] = {
    slices: 400,
    split: 80,
    gather: 150,
    scatter: 100,
    pad: 120,
    reduce: 500,
    extreme: 120,
    cumulative: 50,
    softmax: 80,
}
