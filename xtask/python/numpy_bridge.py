"""Talks to nd4r-numpy-check, the program in xtask/numpy that makes nd4r's calls."""

import ctypes
import json
import subprocess
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array = NDArray[Any]
# An array, a number, a name, a list, or one of the classes below.
Argument: TypeAlias = Any


class Over(NamedTuple):
    """The axes of a reduction."""

    axis: int | tuple[int, ...] | None
    keep: bool = False


@dataclass
class Key:
    """An index. Its lists travel as text and its arrays as memory, so it may have only one of the two."""

    entries: tuple[Any, ...]

    def __repr__(self) -> str:
        """The text that nd4r parses, with a stand-in for each array."""
        return ", ".join(map(_entry, self.entries)) or "()"


@dataclass
class Case:
    """A call. NumPy has no bfloat16, so with `bfloat16` every float32 stands for one."""

    name: str
    arguments: tuple[Any, ...]
    bfloat16: bool = False


class RefusedError(Exception):
    """nd4r returned an error."""


class UnknownCallError(Exception):
    """The program was built without this call."""


class PanicError(Exception):
    """nd4r panicked."""


class Bridge:
    """A running nd4r-numpy-check."""

    def __init__(self, program: str) -> None:
        """Starts the program."""
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def results(self, case: Case) -> list[tuple[str, Array]]:
        """Each result with the name of its type. A bfloat16 one is widened to float32."""
        return [(dtype, self._read(dtype, shape)) for dtype, shape in self._ask(case, None)["arrays"]]

    def best_time(self, case: Case, seconds: float) -> float:
        """The seconds that one call takes, after timing for this long."""
        return float(self._ask(case, seconds)["seconds"])

    def _ask(self, case: Case, seconds: float | None) -> dict[str, Any]:
        memory: list[bytes] = []
        arguments = [_encode(argument, case.bfloat16, memory) for argument in case.arguments]
        line = json.dumps({"name": case.name, "arguments": arguments, "seconds": seconds})
        self._requests.writelines([line.encode(), b"\n", *memory])
        self._requests.flush()
        reply: dict[str, Any] = json.loads(self._replies.readline())
        for field, failure in ("error", RefusedError), ("unknown", UnknownCallError), ("panic", PanicError):
            if field in reply:
                raise failure(reply[field])
        return reply

    def _read(self, dtype: str, shape: list[int]) -> Array:
        if dtype == "bfloat16":
            return np.asarray(self._read("uint16", shape).astype(np.uint32) << np.uint32(16)).view(np.float32)
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(self._replies.read(size), dtype).reshape(shape)


def _encode(argument: Argument, bfloat16: bool, memory: list[bytes]) -> dict[str, Any]:
    def headers(items: Argument) -> list[dict[str, Any]]:
        return [_header(item, bfloat16, memory) for item in items if isinstance(item, np.ndarray)]

    match argument:
        case np.ndarray():
            return {"Array": _header(argument, bfloat16, memory)}
        case [np.ndarray(), *_]:
            return {"Arrays": headers(argument)}
        case Key():
            return {"Index": [repr(argument), headers(argument.entries)]}
        case Over(axis, keep):
            return {"Over": [[axis] if isinstance(axis, int) else axis, keep]}
        case float():
            return {"Float": repr(argument)}
        case complex():
            return {"Complex": [repr(argument.real), repr(argument.imag)]}
        case list():
            return {"Integers": argument}
        case "float32" if bfloat16:
            return {"Plain": "bfloat16"}
        case _:
            return {"Plain": argument}


def _header(array: Array, bfloat16: bool, memory: list[bytes]) -> dict[str, Any]:
    """Describes the array with its strides, and adds everything from its lowest to its highest element."""
    low, high = byte_bounds(array) if array.size else (array.ctypes.data, array.ctypes.data)
    span, dtype = ctypes.string_at(low, high - low), array.dtype.name
    if bfloat16 and dtype == "float32":
        span, dtype = np.frombuffer(span, np.uint16)[1::2].tobytes(), "bfloat16"
    memory.append(span)
    return {
        "dtype": dtype,
        "shape": array.shape,
        "strides": [stride // array.itemsize for stride in array.strides],
        "offset": (array.ctypes.data - low) // array.itemsize,
        "bytes": len(span),
    }


def _entry(entry: Argument) -> str:
    if isinstance(entry, slice):
        return ":".join("" if part is None else str(part) for part in (entry.start, entry.stop, entry.step))
    return "[0]" if isinstance(entry, np.ndarray) else "..." if entry is Ellipsis else repr(entry)
