"""The arguments that each call is tried with."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numpy_bridge import Argument, Array, Case, Key
from numpy_draw import COMPLEX, FLOATS, INTEGERS, LAYOUTS, REALS, TYPES, Draw, Values
from numpy_table import UFUNCS

Arguments = tuple[Any, ...]
Maker = Callable[[Draw], Arguments]

ALL = [*TYPES, "bfloat16"]
ALL_FLOATS = [*FLOATS, "bfloat16"]
ORDERED = [*REALS, "bfloat16"]
NUMERIC = [*INTEGERS, *FLOATS, *COMPLEX]
SOLVABLE = ["int32", "float32", "float64", *COMPLEX]
SUBSCRIPTS = """ij,jk->ik ij,kj bij,bjk->bik ii->i ii ij->ji ij-> i,i i,j->ij ij,ij->i ...ij,...jk
    ij,jk,kl->il iij,jk->ki ijk,j->ki ,ij->j ij,ij,ij->ij ...i->... ba,cb ij->k"""

_families: list[tuple[list[str], Maker, Sequence[str], int]] = []


def cases(seed: int, only: Sequence[str]) -> Iterator[Case]:
    """Every call for every type and layout. A case depends only on the seed and on what it is a case of."""
    for names, make, types, repeats in _families:
        for name in (name for name in names if name in only or not only):
            for dtype in types:
                for number, layout in enumerate(LAYOUTS * repeats):
                    draw = Draw(f"{seed} {name} {dtype} {number}", dtype, layout)
                    for arguments in (make(draw) for _ in range(10)):
                        if not is_left_out(name, arguments):
                            yield Case(name, arguments, draw.bfloat16)
                            break


def is_left_out(name: str, arguments: Arguments) -> bool:
    """Whether NumPy's answer is an accident, or one from which docs/numpy.md says that nd4r differs."""
    match name, arguments:
        case "reciprocal", (x,):
            return bool(x.dtype.kind == "i" and (x == 0).any())
        case "pow", (x, np.ndarray() as y):
            kind = np.result_type(x, y).kind
            return bool((y < 0).any() if kind == "i" else kind == "c" and not np.isfinite(y).all())
        case "logical_and" | "logical_or" | "logical_xor", (_, int(number)):
            return number >= 2**63
        case "if_else", (_, a, int(number)) if a.dtype.kind in "iub":
            limits = np.iinfo(np.result_type(a, 1))
            return not limits.min <= number <= limits.max
        case "quantile" | "nanquantile" | "bincount_weighted" | "cov", (x, *_):
            return len(x) == 0 if name == "cov" else bool(x.size == 0)
        case "irfft" | "irfft2", (x, *_):
            return bool(x.size == 0 or x.dtype == np.float16)
        case "unique", (x,):
            # Without indices or counts NumPy hashes, and any one of the complex NaNs is left.
            return bool(x.dtype.kind == "c" and np.isnan(x).any())
        case "scatter", (x, _, _, "Min" | "Max"):
            return bool(x.dtype.kind == "c")
        case "prod" | "nanprod" | "cumprod" | "nancumprod", (x, _):
            # Each factor adds a rounding error, in NumPy too.
            return bool(x.dtype.kind in "fc" and x.size > 70)
        case "cumsum", (x, over):
            # So does each term of a running sum.
            return bool(x.dtype.kind in "fc" and x.size > 10_000 and over.axis is None)
    return False


def family(names: str, make: Maker, types: Sequence[str] = ALL, repeats: int = 1) -> None:
    """Tries these calls `repeats` times for each type and layout."""
    _families.append((names.split(), make, types, repeats))


def then(rest: Callable[[Draw, Array], Arguments], low: int = 0, high: int = 3, **how: Values) -> Maker:
    """The main array, of a rank from `low` to `high`, and then arguments that depend on it."""
    return lambda d: (x := d.main(d.shape(low, high), **how), *rest(d, x))


def with_axis(rest: Callable[[Draw, Array, int], Arguments]) -> Maker:
    """Like `then`, for arguments that depend on a valid axis too."""
    return then(lambda d, x: rest(d, x, d.randrange(-x.ndim, x.ndim)), 1)


def resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    """The shape with another size on one axis."""
    return tuple(size if other == axis % len(shape) else old for other, old in enumerate(shape))


def storable(d: Draw, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Argument:
    """Values whose conversion to `dtype` NumPy defines."""
    if d.chance(0.3):
        return d.choice([True, 0, 7, 300, 2.5])
    shape = tuple(d.choice([1, size, size]) for size in shape[d.choice([0, 0, 1]) :])
    return d.array(shape, d.choice([dtype.name, dtype.name, "int16", "uint8", "bool"]), Values.UNUSUAL)


def cast(d: Draw) -> Arguments:
    """NumPy leaves it undefined what a float becomes in an integer type that cannot hold it."""
    dtype = d.choice(REALS if d.bfloat16 else TYPES)
    if d.dtype in FLOATS + COMPLEX and dtype in INTEGERS:
        x = d.main(values=Values.SMALL)
        return d.arranged(np.where(x.real < 0, -x, x), d.layout) if dtype[0] == "u" else x, dtype
    return d.main(values=Values.EXTREME), dtype


def picked_shape(x: Array, key: Key) -> tuple[int, ...]:
    """The shape of what the index picks, or rank 0 if it is wrong."""
    try:
        return tuple(x[key.entries].shape)
    except (IndexError, ValueError):
        return ()


def assignment(d: Draw) -> Arguments:
    """With other strides in the index, NumPy does not say which value an element picked twice keeps."""
    x = d.target()
    key = Key(tuple(e.copy() if isinstance(e, np.ndarray) else e for e in d.key(x.shape).entries))
    return x, key, storable(d, x.dtype, picked_shape(x, key))


def overlap(d: Draw) -> Arguments:
    """An array and two overlapping parts of it."""
    x, shift, step = d.target(), d.randint(1, 2), d.choice([1, -1])
    parts = [slice(shift, None), slice(None, -shift) if step == 1 else slice(-shift - 1, None, -1)]
    return x, *(Key((..., part)) for part in d.sample(parts, 2))


def scatter(d: Draw) -> Arguments:
    """An array, an index, its values and a way to combine them."""
    x = d.main(d.shape(1))
    key = d.key(x.shape)
    return x, key, d.array(picked_shape(x, key), d.dtype), d.choice(["Add", "Mul", "Min", "Max"])


def joinable(d: Draw) -> Arguments:
    """Arrays that differ in size on one axis, and that axis."""
    x = d.main(d.shape(1))
    axis = d.randrange(-x.ndim, x.ndim)
    return [x, *(d.other(resized(x.shape, axis, d.randint(0, 3))) for _ in range(d.randint(0, 2)))], axis


def stackable(d: Draw) -> list[Array]:
    """Arrays that almost always have one shape."""
    x = d.main()
    return [x, *(d.other(d.shape() if d.chance(0.05) else x.shape) for _ in range(d.randint(0, 2)))]


def product(d: Draw) -> Arguments:
    """Two stacks of matrices or vectors whose inner sizes almost always agree."""
    a = d.main(d.shape(1, 4))
    batch = tuple(d.choice([1, size]) for size in a.shape[d.randint(0, 2) : -2])
    inner = a.shape[-1] + d.chance(0.03)
    return a, d.other((inner,) if d.chance(0.25) else (*batch, inner, d.choice([1, 2, 7, 19])))


def tensordot(d: Draw, a: Array) -> Arguments:
    """An array to multiply `a` by, and the paired axes."""
    axes = d.axes(a.ndim)
    order = d.sample(range(len(axes) + 1), len(axes) + 1)
    sizes = [*(a.shape[axis] for axis in axes), 3]
    return d.other(tuple(sizes[i] for i in order)), axes, [order.index(i) for i in range(len(axes))]


def einsum(d: Draw) -> Arguments:
    """Subscripts, and operands that fit them."""
    subscripts = d.choice(SUBSCRIPTS.split())
    sizes = {letter: d.choice([0, 1, 2, 3, 3, 4, 5, 5, 9, 17]) for letter in "abcijkl."}
    shapes = [
        tuple(map(sizes.__getitem__, term))
        for term in subscripts.replace("...", ".").split("->")[0].split(",")
    ]
    return subscripts, [
        d.main(shapes[0], Values.SMALL),
        *(d.other(shape, Values.SMALL) for shape in shapes[1:]),
    ]


def sparse(d: Draw) -> Array:
    """A matrix that is mostly zeros."""
    x = d.main(d.shape(2, 2), Values.SMALL)
    return d.arranged(np.where(d.numpy.random(x.shape) < 0.4, x, np.zeros_like(x)), d.layout)


def increasing(d: Draw, count: int) -> Array:
    """Unevenly spaced coordinates."""
    return np.cumsum(d.numpy.integers(1, 4, count)) / 2 - 4


def matrices(d: Draw, rows: int, columns: int, stacked: bool = True) -> Array:
    """Hermitian if square, with singular values that are well apart and of one magnitude."""
    x = d.array(
        (*d.choice([(), (2,), (0,), (2, 1)] if stacked else [()]), rows, columns), d.dtype, layout="fortran"
    )
    x = (x + x.conj().mT if rows == columns else x) * (1 if x.dtype.kind == "i" else 0.03)
    diagonal = np.eye(rows, columns) * np.arange(4, 4 + columns) * (100 if x.dtype.kind == "i" else 1)
    return d.arranged((x + diagonal).astype(d.dtype), d.layout if x.ndim > 2 else d.choice(LAYOUTS[:-1]))


def square(d: Draw) -> Array:
    """Positive definite matrices."""
    return matrices(d, size := d.choice([1, 2, 3, 5, 12]), size)


def unusual_square(d: Draw) -> Array:
    """Its rows need exchanging, and a few are singular."""
    x = square(d)
    return np.zeros_like(x) if d.chance(0.1) else np.roll(x, 1, -2)


# Element-wise functions.
family(
    """try_neg try_not abs sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint isnan isinf isfinite
    signbit conj logical_not real imag angle radians degrees""",
    lambda d: (d.main(values=Values.UNUSUAL if d.dtype in COMPLEX else Values.EXTREME),),
)
family("nan_to_num", lambda d: (d.main(),), TYPES)
family(
    """try_add try_sub try_rem floor_divide fmod arctan2 hypot copysign minimum maximum fmin fmax equal
    not_equal less less_equal greater greater_equal try_bitand try_bitor try_bitxor try_shl try_shr
    logical_and logical_or logical_xor array_equal""",
    then(lambda d, x: (d.operand(x.shape, Values.EXTREME),), values=Values.EXTREME),
)
family("try_mul try_div pow logaddexp", then(lambda d, x: (d.operand(x.shape),)), repeats=2)
family("if_else", then(lambda d, x: (d.other(x.shape), d.operand(x.shape))))
family("clip", then(lambda d, x: (d.operand(x.shape, types=REALS), d.operand(x.shape, types=REALS))), ORDERED)
family("isclose allclose", then(lambda d, x: (d.operand(x.shape), 0.25, d.choice([0.0, 0.5]))), TYPES)
family("round", then(lambda d, _: (d.randint(-2, 2),), values=Values.SMALL), TYPES)
family("cast", cast, repeats=4)
family("update", lambda d: (x := d.target(), d.choice([*UFUNCS]), d.operand(x.shape)), repeats=2)
family("assign_func", lambda d: (x := d.target(), d.choice([*UFUNCS]), d.other(x.shape), d.operand(x.shape)))

# Reductions, scans and statistics.
family(
    "sum prod mean max min any all ptp count_nonzero nansum nanprod nanmean nanmax nanmin",
    then(lambda d, x: (d.over(x.ndim),)),
)
family(
    "argmax argmin nanargmax nanargmin cumsum cumprod cummax cummin nancumsum nancumprod sort argsort",
    then(lambda d, x: (d.over_one(x.ndim),)),
)
family("var std nanvar nanstd", then(lambda d, x: (d.over(x.ndim), d.randint(0, 1))))
family("norm", then(lambda d, x: (d.choice([0, 1, 2, 2, 3, np.inf, -np.inf]), d.over(x.ndim)), 1))
family("average", then(lambda d, x: (d.positions(x.shape, 5, False), d.over_one(x.ndim)), 1), TYPES)
family("logsumexp", lambda d: (x := d.main((3, 1, 37)), d.over(x.ndim)), ALL_FLOATS, 3)
family("softmax log_softmax", lambda d: (d.main((3, 20, 37)), d.axis(3)), ALL_FLOATS, 2)
family(
    "cdist",
    lambda d: (
        d.main((4, 19), Values.SMALL),
        d.array((5, 19), d.dtype),
        d.choice(["Euclidean", "Manhattan", "Cosine"]),
    ),
    ALL_FLOATS,
    2,
)
family("cov", then(lambda d, _: (d.randint(0, 1),), 1, 2, values=Values.SMALL), TYPES)
family("corrcoef", lambda d: (d.main((d.randint(1, 4), 23), Values.SMALL),), TYPES)
family(
    "sum mean max argmin cumsum sort argsort median",
    lambda d: (d.main((301, 257), Values.SMALL), d.over_one(2)),
    ["int16", "float32", "float64"],
)

# Order.
METHODS = ["Linear", "Linear", "Lower", "Higher", "Nearest", "Midpoint"]
family("median nanmedian", then(lambda d, x: (d.over_one(x.ndim),)), ORDERED)
family(
    "quantile nanquantile",
    then(
        lambda d, x: (
            d.choice([0.0, 0.3, 0.5, 1.0, 1.5, np.array([0.9, 0.25])]),
            d.over_one(x.ndim),
            d.choice(METHODS),
        ),
        values=Values.SMALL,
    ),
    [*INTEGERS, *FLOATS],
    2,
)
family("unique unique_counts unique_all", lambda d: (d.main(),))
family("unique_along", then(lambda d, x: (d.axis(x.ndim),), 1, values=Values.SMALL))
family("top_k bottom_k", with_axis(lambda d, x, axis: (d.randint(0, x.shape[axis]), axis)))
family(
    "searchsorted",
    lambda d: (np.sort(d.main(d.shape(1, 1))), d.operand(d.shape()), d.choice(["left", "right"])),
    repeats=2,
)
family("bincount", then(lambda d, _: (d.randint(0, 12),), 1, 1, values=Values.SMALL), REALS)
family(
    "bincount_weighted", lambda d: (d.positions((x := d.main(d.shape(1, 1))).shape, 6, False), x, 3), REALS
)
family(
    "histogram",
    then(lambda d, _: (d.randint(1, 9), d.choice([None, (-1.0, 3.0)])), values=Values.SMALL),
    REALS,
)
family("histogram_between", then(lambda d, _: (increasing(d, 6),)), REALS)
family("histogram_weighted", then(lambda d, x: (increasing(d, 6), d.array(x.shape, "float64"))), REALS)

# Calculus.
family("diff", then(lambda d, x: (d.randint(1, 2), d.axis(x.ndim)), 1), TYPES)
family(
    "gradient trapezoid",
    then(
        lambda d, x: (d.choice([1.0, 0.5, increasing(d, x.shape[axis := d.randrange(x.ndim)])]), axis),
        1,
        values=Values.SMALL,
    ),
    NUMERIC,
)
family("interp", then(lambda d, _: (increasing(d, 7), d.array((7,), d.choice(TYPES)))), REALS)
family("cross", lambda d: (d.main((*(shape := d.shape(0, 2)), 3)), d.other((*shape[1:], 3))), NUMERIC)
family(
    "convolve correlate",
    then(lambda d, _: (d.other(d.shape(1, 1)), d.choice(["full", "same", "valid"])), 1, 1),
)

# Movement.
family(
    "ravel copy transpose squeeze_all flip_all argwhere flatnonzero zeros_like ones_like",
    lambda d: (d.main(),),
)
family("nonzero", lambda d: (d.main(d.shape(1)),))
family("full_like", then(lambda d, _: (d.choice([True, 7, 2.5]),)))
family("reshape", then(lambda d, x: (d.choice([[-1], [*x.shape[::-1]], [1, -1, *x.shape[:1]], [2, -1]]),)))
family("permute", then(lambda d, x: (d.axes(x.ndim, x.ndim),)))
family("squeeze flip", then(lambda d, x: (d.axes(x.ndim),)))
family("expand_dims", then(lambda d, x: (d.axes(x.ndim + 2, 2),)))
family(
    "broadcast_to",
    then(lambda d, x: ([2, *(3 if size == 1 or d.chance(0.05) else size for size in x.shape)],)),
)
family("tile", then(lambda d, _: ([d.randint(0, 3) for _ in range(d.randint(1, 3))],)))
family("moveaxis", then(lambda d, x: (d.axes(x.ndim, count := d.randint(0, x.ndim)), d.axes(x.ndim, count))))
family("roll", then(lambda d, x: ([d.randint(-9, 9), 2], [d.axis(x.ndim), d.axis(x.ndim)]), 1))
family("roll_flat diag", then(lambda d, _: (d.randint(-4, 4),)))
family("tril triu", then(lambda d, _: (d.randint(-4, 4),), 1))
family("swapaxes", then(lambda d, x: (d.axis(x.ndim), d.axis(x.ndim))))
family("diagonal trace", then(lambda d, x: (d.randint(-3, 3), *d.axes(x.ndim, 2)), 2, 4))
family("split array_split", with_axis(lambda d, _, axis: (d.randint(0, 4), axis)))
family("split_at", with_axis(lambda d, _, axis: ([d.randint(-3, 6) for _ in range(2)], axis)))
family("repeat", with_axis(lambda d, x, axis: (d.choices(range(4), k=d.choice([1, x.shape[axis]])), axis)))
family(
    "pad",
    then(
        lambda d, x: (
            d.choices(range(7), k=d.choice([1, 2, 2 * x.ndim])),
            d.choice(["Constant", "Edge", "Reflect", "Symmetric", "Wrap"]),
        ),
        1,
    ),
    repeats=2,
)
family("pad_with", then(lambda d, _: ([1, 2], d.choice([1, 2.5])), 1))
family("concat", joinable)
family("stack", lambda d: (parts := stackable(d), d.axis(parts[0].ndim + 1)))
family("vstack hstack", lambda d: (stackable(d),))
family(
    "meshgrid", lambda d: ([d.main(d.shape(1, 1)) for _ in range(d.randint(1, 3))], d.choice(["xy", "ij"]))
)

# Indexing.
family("get", then(lambda d, x: (d.key(x.shape),), 0, 4), repeats=24)
family("set", assignment, repeats=16)
family("copy_within", overlap)
family("scatter", scatter, TYPES, 2)
family("take", with_axis(lambda d, x, axis: (d.positions(d.shape(0, 2), x.shape[axis]), axis)))
family(
    "take_along_axis",
    with_axis(lambda d, x, axis: (d.positions(resized(x.shape, axis, 4), x.shape[axis]), axis)),
)
family(
    "put_along_axis",
    with_axis(
        lambda d, x, axis: (
            d.positions(shape := resized(x.shape, axis, 1), x.shape[axis]),
            storable(d, x.dtype, shape),
            axis,
            "Replace",
        )
    ),
)
family("compress", with_axis(lambda d, x, axis: (d.array((d.randint(0, x.shape[axis] + 1),), "bool"), axis)))
family("segment_sum segment_prod", then(lambda d, x: (d.positions(x.shape[:1], 4, False), 4), 1))

# Products.
family("matmul dot", product, repeats=2)
family("inner", then(lambda d, x: (d.other((*d.shape(0, 1), *x.shape[-1:])),), 0, 2))
family("outer vdot", then(lambda d, x: (d.other(x.shape[::-1]),), 0, 2))
family("tensordot", then(tensordot))
family("einsum", einsum, repeats=3)
family("sparse_round_trip sparse_transpose sparse_row_sums", lambda d: (sparse(d),))
family("sparse_matmul", lambda d: (x := sparse(d), d.other((x.shape[1], *d.shape(0, 1)), Values.SMALL)))

# Constructors and printing.
family("full", lambda d: ([*d.shape()], d.choice([True, 7, 2.5]), d.dtype))
family("eye", lambda d: (d.randint(0, 5), d.randint(0, 5), d.randint(-6, 6), d.dtype))
family(
    "arange",
    lambda d: (*d.choice([(0, 9, 2), (50, 3, -7), (4, 4, 1), (1, 0, 1), (0, 3, 0)]), d.dtype),
    NUMERIC,
)
family(
    "arange", lambda d: (d.uniform(-3, 3), d.uniform(-9, 9), d.choice([0.1, -0.3, 1.25]), d.dtype), FLOATS, 4
)
family("linspace", lambda d: (d.uniform(0, 9), d.uniform(0, 99), d.randint(0, 9), d.dtype), NUMERIC)
family("str repr", lambda d: (d.main(values=d.choice([*Values])),), TYPES, 2)

# The highest rank, and sizes that overflow.
DEEP, HUGE = (2, *[1] * 14, 3, *[1] * 15, 2), 2**62
family("try_add maximum", lambda d: (d.main(DEEP), d.other(DEEP[1:])), SOLVABLE)
family("sum max median", lambda d: (d.main(DEEP), d.over_one(len(DEEP))), SOLVABLE[:3])
family("permute", lambda d: (d.main(DEEP), d.axes(len(DEEP), len(DEEP))), SOLVABLE)
family("tile reshape broadcast_to", lambda d: (d.main((2, 3)), d.choice([[HUGE, 3], [HUGE, 2, 3]])), FLOATS)
family("pad", lambda d: (d.main((2, 3)), [HUGE], d.choice(["Constant", "Wrap"])), FLOATS)
family("repeat", lambda d: (d.main((2, 3)), [HUGE], 0), FLOATS)
family("bincount", lambda d: (d.main((3,), Values.SMALL), HUGE), ["uint8"])
family("histogram", lambda d: (d.main((3,), Values.SMALL), HUGE, None), FLOATS)
family("diag", lambda d: (d.main((3,)), HUGE), FLOATS)
family("full", lambda d: ([HUGE, d.choice([1, 4, HUGE])], 1, d.dtype), FLOATS)
family("eye", lambda d: (HUGE, d.choice([1, 4, HUGE]), 0, d.dtype), FLOATS)
family("arange", lambda d: (0, HUGE, 1, d.dtype), FLOATS)
family("linspace", lambda d: (0.0, 1.0, HUGE, d.dtype), FLOATS)

# Only with the feature `heavy`.
NORMS = ["Backward", "Ortho", "Forward"]
family("inv det slogdet lu", lambda d: (unusual_square(d),), SOLVABLE[1:], 2)
family(
    "solve", lambda d: (a := unusual_square(d), d.array((a.shape[-1], *d.shape(0, 1)), d.dtype)), SOLVABLE, 2
)
family("cholesky eigh eigvalsh inv", lambda d: (square(d),), SOLVABLE)
family("qr svdvals", lambda d: (matrices(d, d.randint(1, 7), d.randint(1, 7)),), SOLVABLE)
family("qr_complete", lambda d: (matrices(d, 4, d.randint(3, 7)),), SOLVABLE)
family("svd", lambda d: (matrices(d, 4, d.randint(3, 5)), d.chance(0.5)), SOLVABLE)
family("lstsq", lambda d: (matrices(d, 7, 4, False), d.array((7, *d.choice([(), (2,)])), d.dtype)), SOLVABLE)
family(
    "fft ifft rfft irfft",
    then(
        lambda d, x: (d.choice([None, None, 0, 1, 6, 29]), d.axis(x.ndim), d.choice(NORMS)),
        1,
        values=Values.SMALL,
    ),
    TYPES,
)
family("fft2 ifft2 rfft2 irfft2", lambda d: (d.main(d.shape(2), Values.SMALL),), TYPES)
