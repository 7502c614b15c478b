"""NumPy's counterpart of each call in xtask/numpy/src/table.rs, and how closely the two must agree."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from numpy_bridge import Argument, Array, Key, Over

Function = Callable[..., Any]


class Match(Enum):
    """How floats are compared. Integers, booleans, shapes and types must always be equal."""

    BITS = auto()  # Equal, with the same sign of zero.
    VALUE = auto()  # Equal. NumPy does not define which of two zeros a sort or a maximum picks.
    FUNCTION = auto()  # Within a few roundings of the element itself.
    PRODUCT = auto()  # The same with more roundings, for up to 70 factors.
    SUM = auto()  # Within a few roundings of the largest operand or result, since terms may cancel.
    SOLVER = auto()  # The same with more roundings, for matrices whose condition number is small.


# In units of the type's epsilon: for the 16-bit floats, and for the wider ones.
EPSILONS = {Match.FUNCTION: (1, 4), Match.PRODUCT: (1, 8), Match.SUM: (1, 8), Match.SOLVER: (1, 64)}

# These change their first argument.
IN_PLACE = {"update", "assign_func", "set", "copy_within"}

RENAMED = {
    "try_neg": "negative", "try_not": "invert", "try_add": "add", "try_sub": "subtract",
    "try_mul": "multiply", "try_div": "divide", "try_rem": "remainder", "try_bitand": "bitwise_and",
    "try_bitor": "bitwise_or", "try_bitxor": "bitwise_xor", "try_shl": "left_shift", "try_shr": "right_shift",
    "if_else": "where", "permute": "transpose", "squeeze_all": "squeeze", "flip_all": "flip",
    "roll_flat": "roll", "split_at": "split", "concat": "concatenate",
}  # fmt: skip
UFUNCS: dict[str, np.ufunc] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum,
    "FloorDiv": np.floor_divide, "Xor": np.bitwise_xor, "Less": np.less,
}  # fmt: skip

TABLE: dict[str, tuple[Function, Match]] = {}
_random = np.random.default_rng(1)


def _define(match: Match, **functions: Function) -> None:
    TABLE.update({name: (function, match) for name, function in functions.items()})


def _alike(match: Match, names: str, adapt: Callable[[Function], Function] = lambda f: f) -> None:
    """Defines the calls that NumPy has under the same name, or under the one in RENAMED."""
    for name in names.split():
        theirs = RENAMED.get(name, name)
        module = next(module for module in (np, np.linalg, np.fft) if callable(getattr(module, theirs, None)))
        TABLE[name] = adapt(getattr(module, theirs)), match


def _reducing(function: Function) -> Function:
    return lambda x, over: function(x, axis=over.axis, keepdims=over.keep)


def _along(function: Function) -> Function:
    return lambda x, over: function(x, axis=over.axis)


def _accumulating(ufunc: np.ufunc) -> Function:
    return lambda x, over: ufunc.accumulate(x.ravel() if over.axis is None else x, over.axis or 0)


def _logsumexp(x: Array, over: Over) -> Array:
    top = np.max(x, axis=over.axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    result: Array = np.log(np.sum(np.exp(x - top), axis=over.axis, keepdims=True)) + top
    return result if over.keep else result.squeeze(over.axis)


def _log_softmax(x: Array, axis: int) -> object:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _softmax(x: Array, axis: int) -> object:
    grown = np.exp(x - x.max(axis, keepdims=True))
    return grown / grown.sum(axis, keepdims=True)


def _cdist(a: Array, b: Array, metric: str) -> object:
    if metric == "Cosine":
        return 1 - a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    gaps = np.abs(a[:, None] - b[None])
    return gaps.sum(-1) if metric == "Manhattan" else np.sqrt((gaps * gaps).sum(-1))


def _bottom_k(x: Array, k: int, axis: int) -> tuple[Array, Array]:
    order = np.argsort(x, axis, stable=True).take(np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


def _top_k(x: Array, k: int, axis: int) -> tuple[Array, Array]:
    """Equal elements keep their order, so the stable sort runs on the reversed axis."""
    order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    return np.take_along_axis(x, order.take(np.arange(k), axis), axis), order.take(np.arange(k), axis)


def _set(x: Array, key: Key, value: Argument) -> Array:
    x[key.entries] = value
    return x


def _scatter(x: Array, key: Key, values: Argument, combine: str) -> Array:
    x = x.copy()
    UFUNCS[combine].at(x, key.entries, values)
    return x


def _put_along_axis(x: Array, indices: Array, values: Argument, axis: int, _: str) -> Array:
    x = x.copy()
    np.put_along_axis(x, indices, values, axis)
    return x


def _segments(ufunc: np.ufunc) -> Function:
    def fold(x: Array, segments: Array, count: int) -> Array:
        result = np.full((count, *x.shape[1:]), ufunc.identity, x[:0].sum().dtype)
        ufunc.at(result, segments, x.astype(result.dtype, copy=False))
        return result

    return fold


def _pairs(widths: list[int]) -> Argument:
    return widths if len(widths) <= 2 else list(zip(widths[::2], widths[1::2], strict=True))


def _lstsq(a: Array, b: Array) -> tuple[Any, ...]:
    x, residuals, rank, singular = np.linalg.lstsq(a, b)
    return x, residuals, np.int64(rank), singular


def _text(show: Function) -> Function:
    return lambda x: np.frombuffer(show(x).encode(), np.uint8)


_alike(
    Match.BITS,
    """try_neg try_not floor ceil trunc rint isnan isinf isfinite signbit conj logical_not nan_to_num real
    imag try_add try_sub try_rem floor_divide fmod copysign equal not_equal less less_equal greater
    greater_equal try_bitand try_bitor try_bitxor try_shl try_shr logical_and logical_or logical_xor
    array_equal if_else isclose allclose searchsorted diff split array_split split_at take take_along_axis
    ravel transpose squeeze_all flip_all argwhere flatnonzero zeros_like ones_like full_like reshape permute
    expand_dims broadcast_to flip tile moveaxis roll roll_flat swapaxes repeat diagonal diag tril triu concat
    stack vstack hstack full eye""",
)
_alike(Match.VALUE, "minimum maximum fmin fmax clip unique arange")
_alike(Match.VALUE, "max min any all ptp count_nonzero nanmax nanmin", _reducing)
_alike(Match.VALUE, "argmax argmin nanargmax nanargmin", _reducing)
_alike(Match.VALUE, "sort", _along)
_alike(
    Match.FUNCTION,
    """abs sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos
    arctan sinh cosh tanh arcsinh arccosh arctanh angle radians degrees try_mul try_div pow logaddexp arctan2
    hypot round outer""",
)
_alike(Match.SUM, "sum mean median nansum nanmean nanmedian", _reducing)
_alike(Match.PRODUCT, "prod nanprod", _reducing)
_alike(Match.PRODUCT, "cumprod nancumprod", _along)
_alike(Match.SUM, "cumsum nancumsum", _along)
_alike(Match.SUM, "var std nanvar nanstd", lambda f: lambda x, o, n: f(x, o.axis, ddof=n, keepdims=o.keep))
_alike(
    Match.SUM,
    "quantile nanquantile",
    lambda f: lambda x, q, over, method: f(x, q, over.axis, method=method.lower(), keepdims=over.keep),
)
_alike(Match.SUM, "corrcoef histogram interp cross convolve correlate trace matmul dot inner vdot")
_alike(Match.SUM, "fft2 ifft2 rfft2 irfft2")
_alike(Match.SUM, "fft ifft rfft irfft", lambda f: lambda x, n, axis, norm: f(x, n, axis, norm.lower()))
_alike(Match.SOLVER, "solve inv det slogdet cholesky qr svd svdvals eigh eigvalsh")
_define(
    Match.BITS,
    cast=lambda x, dtype: x.astype(dtype, copy=False),
    copy=lambda x: x.copy(),
    squeeze=lambda x, axes: x.squeeze(tuple(axes)),
    compress=lambda x, condition, axis: x.compress(condition, axis),
    nonzero=lambda x: np.array(x.nonzero()),
    pad=lambda x, widths, mode: np.pad(x, _pairs(widths), mode.lower()),
    pad_with=lambda x, widths, value: np.pad(x, _pairs(widths), constant_values=value),
    meshgrid=lambda vectors, grid: np.meshgrid(*vectors, indexing=grid, copy=False),
    get=lambda x, key: x[key.entries],
    set=_set,
    copy_within=lambda x, source, target: _set(x, target, x[source.entries].copy()),
    put_along_axis=_put_along_axis,
    bincount=lambda x, length: np.bincount(x, minlength=length),
    histogram_between=lambda x, edges: np.histogram(x, edges)[0],
    argsort=lambda x, over: np.argsort(x, over.axis, stable=True),
    top_k=_top_k,
    bottom_k=_bottom_k,
    str=_text(str),
    repr=_text(repr),
    uniform=_random.random,
    normal=_random.standard_normal,
    integers=lambda shape, dtype: _random.integers(0, 100, shape, dtype),
    permutation=_random.permutation,
)
_define(
    Match.VALUE,
    linspace=lambda start, stop, count, dtype: np.linspace(start, stop, count, dtype=dtype),
    cummax=_accumulating(np.maximum),
    cummin=_accumulating(np.minimum),
    unique_along=lambda x, axis: np.unique(x, axis=axis),
    unique_counts=lambda x: np.unique(x, return_counts=True),
    unique_all=lambda x: np.unique(x, return_index=True, return_inverse=True, return_counts=True),
    sparse_round_trip=lambda x: x,
    sparse_transpose=np.transpose,
)
_define(
    Match.SUM,
    update=lambda x, func, other: UFUNCS[func](x, other, out=x),
    assign_func=lambda x, func, a, b: UFUNCS[func](a, b, out=x),
    norm=lambda x, order, over: np.linalg.vector_norm(x, ord=order, axis=over.axis, keepdims=over.keep),
    average=lambda x, weights, over: np.average(x, over.axis, weights, keepdims=over.keep),
    logsumexp=_logsumexp,
    softmax=_softmax,
    log_softmax=_log_softmax,
    cdist=_cdist,
    cov=lambda x, ddof: np.cov(x, ddof=ddof),
    bincount_weighted=np.bincount,
    histogram_weighted=lambda x, edges, weights: np.histogram(x, edges, weights=weights)[0],
    gradient=lambda x, spacing, axis: np.gradient(x, spacing, axis=axis),
    trapezoid=lambda y, x, axis: np.trapezoid(y, x if np.ndim(x) else None, x, axis),
    scatter=_scatter,
    segment_sum=_segments(np.add),
    segment_prod=_segments(np.multiply),
    tensordot=lambda a, b, axes, other_axes: np.tensordot(a, b, (axes, other_axes)),
    einsum=lambda subscripts, operands: np.einsum(subscripts, *operands),
    sparse_row_sums=lambda x: x.sum(1),
    sparse_matmul=np.matmul,
)
_define(Match.SOLVER, qr_complete=lambda a: np.linalg.qr(a, "complete"), lstsq=_lstsq, lu=lambda a: a)
