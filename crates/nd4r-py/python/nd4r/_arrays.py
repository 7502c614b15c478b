"""The conversions that the native half leaves to NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def dtype_named(name: str) -> np.dtype[Any]:
    """Returns NumPy's type of this name, or that of ml_dtypes where NumPy has none."""
    try:
        return np.dtype(name)
    except TypeError:
        try:
            import ml_dtypes
        except ImportError as error:
            raise ImportError(f"NumPy has no {name}: install ml_dtypes for it") from error
        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return dtype


def to_array(value: object, dtype: str) -> Array:
    """Makes an array. Python's own numbers and lists have no element type, and so they take `dtype`."""
    array = np.asarray(value)
    return convert(array, dtype) if type(value) in (bool, int, float, complex, list, tuple) else array


def convert(array: Array, dtype: str) -> Array:
    """Converts the elements, unless that would change a value by more than a float's rounding."""
    if array.dtype.kind not in ("biufc" if "complex" in dtype else "biuf"):
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype_named(dtype), copy=False)
    return converted if "float" in dtype or "complex" in dtype or np.array_equal(converted, array) else array
