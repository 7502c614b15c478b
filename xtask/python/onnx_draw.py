"""A case of one ONNX node, and the seeded draws that make it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Case:
    """One node. An input or attribute of None is left out."""

    op: str
    opset: int
    inputs: Sequence[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    # How far an integer of the result may be off.
    slack: int = 0
    # Why the reference evaluator cannot judge the case by the specification. ONNX Runtime then does.
    dispute: str | None = None
    # What to judge by where neither follows the specification: a plainer node that must give the same.
    equal: "Case | None" = None
    # The inputs that must be constants.
    constant: Sequence[int] = ()


class Draw(Random):
    """Draws the parts of a case."""

    def __init__(self, seed: str) -> None:
        """Starts the draws for one case."""
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))

    def chance(self, probability: float = 0.5) -> bool:
        """Returns True that often."""
        return self.random() < probability

    def opset(self, *versions: int) -> int:
        """Returns an opset of one of an operator's versions, each of which is as likely as the others."""
        first = self.choice(versions)
        return self.randint(first, min([version - 1 for version in versions if version > first], default=25))

    def sizes(self, count: int, low: int, high: int) -> list[int]:
        """Returns so many integers from low to high."""
        return [self.randint(low, high) for _ in range(count)]

    def array(self, shape: Sequence[int], dtype: str = "float32") -> Array:
        """Returns floats near zero, or integers from the whole range of a byte."""
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.numpy.standard_normal(shape)).astype(dtype)
        return np.asarray(self.numpy.integers(-128, 128, shape)).astype(dtype)


def integers(values: Sequence[int]) -> Array:
    """Returns a list as ONNX takes shapes and axes."""
    return np.array(values, np.int64)


Family = Callable[[Draw], Case]
