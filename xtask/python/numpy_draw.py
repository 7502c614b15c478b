"""Seeded random arrays, shapes, axes and indices."""

from collections.abc import Sequence
from enum import Enum, auto
from random import Random
from typing import Any

import numpy as np

from numpy_bridge import Argument, Array, Key, Over

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REALS = ["bool", *INTEGERS, *FLOATS]
TYPES = [*REALS, *COMPLEX]
LAYOUTS = ["contiguous", "fortran", "stepped", "reversed", "broadcast"]
NUMBERS = [False, True, 0, 1, 2, 3, -1, -2, 200, 300, 2**40, 2**63, 0.5, -1.5, 2.0, np.nan, np.inf, 1 - 2j]

Shape = tuple[int, ...]


class Values(Enum):
    """What an array may hold."""

    SMALL = auto()  # Finite, and near zero.
    UNUSUAL = auto()  # Also NaN, infinities and the extremes of integers.
    EXTREME = auto()  # Also floats of every magnitude, whose sums would depend on their order.


def to_bfloat16(x: Array) -> Array:
    """Rounds float32 to the nearest bfloat16, and halves to the even one."""
    bits = x.view(np.uint32).astype(np.uint64)
    rounded = np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32).view(np.float32)
    return np.where(np.isnan(x), x, rounded)


def laid_out(x: Array, layout: str) -> Array:
    """The same elements with other strides. A broadcast array repeats the first slice."""
    if x.ndim == 0 or layout == "contiguous":
        return x.copy()
    if layout == "fortran":
        return x.copy("F")
    if layout == "reversed":
        return np.flip(np.flip(x).copy())
    if layout == "stepped":
        return np.stack([x, np.ones_like(x)], -1)[..., 0]
    return np.broadcast_to(x[:1].copy(), x.shape)


class Draw(Random):
    """Draws the parts of a case. `dtype` and `layout` are those of the case's main array."""

    def __init__(self, seed: str, dtype: str, layout: str) -> None:
        """Starts the draws for one case."""
        super().__init__(seed)
        self.bfloat16 = dtype == "bfloat16"
        self.dtype, self.layout = "float32" if self.bfloat16 else dtype, layout
        self.numpy = np.random.default_rng(self.getrandbits(64))

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return self.random() < probability

    def shape(self, low: int = 0, high: int = 3) -> Shape:
        """A few are empty, and some have one axis long enough for vector loops and their remainders."""
        sizes = [self.choice([1, 2, 3, 3, 4, 5]) for _ in range(self.rank(low, high))]
        if sizes and self.chance(0.45):
            sizes[self.randrange(len(sizes))] = self.choice([0, 0, 8, 17, 33, 70, 131])
        return tuple(sizes)

    def rank(self, low: int, high: int) -> int:
        """From `low` to `high`, and seldom 0."""
        return 0 if low == 0 and self.chance(0.08) else self.randint(max(low, 1), high)

    def main(self, shape: Shape | None = None, values: Values = Values.UNUSUAL) -> Array:
        """An array of the case's type and layout."""
        return self.array(self.shape() if shape is None else shape, self.dtype, values, self.layout)

    def target(self) -> Array:
        """A main array that can be written."""
        x = self.main()
        return x if x.flags.writeable else x.copy()

    def other(self, shape: Shape, values: Values = Values.UNUSUAL, types: Sequence[str] = TYPES) -> Array:
        """An array that has the main type, or at times another."""
        return self.array(
            shape, self.dtype if self.bfloat16 or self.chance(0.6) else self.choice(types), values
        )

    def operand(
        self, shape: Shape, values: Values = Values.UNUSUAL, types: Sequence[str] = TYPES
    ) -> Argument:
        """A plain number, or an array that almost always broadcasts to `shape`."""
        if self.chance(0.25):
            return self.choice([n for n in NUMBERS if not isinstance(n, complex) or "complex64" in types])
        if self.chance(0.4):
            shape = tuple(self.choice([1, size]) for size in shape[self.randint(0, len(shape)) :])
        return self.other(self.shape() if self.chance(0.02) else shape, values, types)

    def array(
        self, shape: Shape, dtype: str, values: Values = Values.SMALL, layout: str | None = None
    ) -> Array:
        """An array of any type, in a random layout by default."""
        x = np.empty(shape, dtype)
        if x.dtype.kind == "c":
            x.real, x.imag = (self._elements(shape, x.real.dtype, values) for _ in range(2))
        else:
            x[...] = self._elements(shape, x.dtype, values)
        return self.arranged(to_bfloat16(x) if self.bfloat16 and dtype == "float32" else x, layout)

    def arranged(self, x: Array, layout: str | None = None) -> Array:
        """The elements in the given layout, or in a random one."""
        return laid_out(x, layout or self.choice(LAYOUTS[:-1] + LAYOUTS))

    def _elements(self, shape: Shape, dtype: np.dtype[Any], values: Values) -> Array:
        unusual: list[Any] = [False]
        x = self.numpy.integers(0 if dtype.kind in "bu" else -6, 2 if dtype.kind == "b" else 10, shape)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype.name)
            unusual = [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 3, limits.bits]
        elif dtype.kind == "f":
            x = np.where(self.numpy.random(shape) < 0.2, x / 2, self.numpy.standard_normal(shape))
            unusual, floats = [np.nan, np.nan, np.inf, -np.inf, -0.0], np.finfo(dtype.name)
            if values is Values.EXTREME:
                spread = 2.0 ** self.numpy.integers(floats.minexp, floats.maxexp - 3, shape)
                x = x * np.where(self.numpy.random(shape) < 0.2, spread, self.choice([1, 1, 30]))
                unusual += [floats.max, floats.min, floats.tiny, floats.smallest_subnormal]
        share = 0 if values is Values.SMALL else self.choice([0, 0.02, 0.3])
        chosen = self.numpy.choice(np.array(unusual, dtype), shape)
        return np.where(self.numpy.random(shape) < share, chosen, np.asarray(x).astype(dtype))

    def axis(self, rank: int) -> int:
        """A few are out of range. Axis 0 of rank 0, which NumPy allows here and there, is not drawn."""
        return rank + 1 if rank == 0 or self.chance(0.02) else self.randrange(-rank, rank)

    def axes(self, rank: int, count: int | None = None) -> list[int]:
        """Distinct axes, some of them negative."""
        chosen = self.sample(range(rank), self.randint(0, rank) if count is None else count)
        return [axis - self.choice([0, rank]) for axis in chosen]

    def over_one(self, rank: int) -> Over:
        """One axis, or all."""
        return Over(None if rank == 0 or self.chance(0.3) else self.axis(rank), self.chance(0.3))

    def over(self, rank: int) -> Over:
        """Any axes."""
        return Over(tuple(self.axes(rank)), self.chance(0.3)) if self.chance(0.3) else self.over_one(rank)

    def positions(self, shape: Shape, size: int, negative: bool = True) -> Array:
        """Integers of any type that almost always index an axis of this size."""
        dtype = self.choice(["int64", "int64", "int32", "int16", "uint8", "uint32"])
        low = -size if negative and dtype[0] == "i" else 0
        return self.arranged(self.numpy.integers(low, max(size, 1) + self.chance(0.03), shape).astype(dtype))

    def key(self, shape: Shape, masks: bool = True) -> Key:
        """Any form of index. About one in ten is wrong."""
        advanced, picked = self.chance(0.6), self.choice([(), (1,), (3,), (3,), (2, 3), (0,)])
        cut = sorted(self.randint(0, len(shape)) for _ in range(2))
        parts = (
            [shape[: cut[0]], shape[cut[1] :]] if self.chance(0.3) else [shape[: self.choice([cut[1], 9])]]
        )
        entries: list[Any] = []
        for number, part in enumerate(parts):
            entries += [Ellipsis] * number
            sizes = part
            while sizes:
                entry = (
                    self._picker(sizes, picked, masks)
                    if advanced and self.chance(0.5)
                    else self._basic(sizes[0])
                )
                entries.append(entry)
                sizes = sizes[entry.ndim if isinstance(entry, np.ndarray) and entry.dtype == bool else 1 :]
        extras = [
            (None, 0.25),
            (None, 0.1),
            (np.array(self.chance(0.7)), 0.05 * masks),
            (0, 0.02),
            (..., 0.02),
        ]
        for extra, probability in extras:
            if self.chance(probability):
                entries.insert(self.randint(0, len(entries)), extra)
        # As a list, an empty array would lose its shape and its type.
        if self.chance(0.5) and all(np.size(entry) for entry in entries):
            entries = [entry.tolist() if isinstance(entry, np.ndarray) else entry for entry in entries]
        return Key(tuple(entries))

    def _basic(self, size: int) -> int | slice:
        if self.chance(0.25):
            return self.randint(-size, size if size == 0 or self.chance(0.1) else size - 1)
        start, stop = (self.choice([None, self.randint(-size - 2, size + 2)]) for _ in range(2))
        odd = self.choice([0, 2**62, -(2**62)])
        return slice(start, stop, odd if self.chance(0.03) else self.choice([None, None, 1, 2, 3, -1, -2]))

    def _picker(self, sizes: Shape, picked: Shape, masks: bool) -> Array:
        if masks and self.chance(0.3):
            return self.array((sizes[0] + self.chance(0.03), *sizes[1 : self.randint(1, 3)]), "bool")
        return self.positions(tuple(self.choice([1, size, size]) for size in picked), sizes[0])
