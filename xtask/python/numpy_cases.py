"""Compare nd4r with NumPy on generated cases: numpy_cases.py PATH_TO_NUMPY_CHECK [CALL...] [--seed N].

Build the program with `cargo build -p nd4r-numpy-check --features heavy`. Without that feature the solvers
and the Fourier transforms are skipped. Where NumPy raises an exception, nd4r must return an error.
"""

import argparse
import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np

from numpy_bridge import Argument, Array, Bridge, Case, PanicError, RefusedError, UnknownCallError
from numpy_draw import to_bfloat16
from numpy_families import cases
from numpy_table import EPSILONS, IN_PLACE, TABLE, Match

SHOWN_PER_CALL = 3
BFLOAT16_EPSILON = 2.0**-7

# Each column or row of these results has an arbitrary sign or phase, so magnitudes are compared.
UP_TO_SIGN = {"qr", "qr_complete", "svd", "eigh"}


def main() -> int:
    """Prints the first failures of each call, and the totals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("calls", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    bridge, passed, failed, skipped = Bridge(options.program), Counter[str](), Counter[str](), 0
    for case in cases(options.seed, options.calls):
        try:
            fault = disagreement(bridge, case)
        except UnknownCallError:
            skipped += 1
            continue
        (failed if fault else passed)[case.name] += 1
        if fault and failed[case.name] <= SHOWN_PER_CALL:
            print(f"{describe(case)}: {fault}")
    if failed:
        print("failures:", ", ".join(f"{count} of {name}" for name, count in failed.items()))
    print(f"{sum(passed[name] for name in ('get', 'set'))} index expressions agree; {skipped} cases skipped")
    print(f"{passed.total()} passed, {failed.total()} failed")
    return 1 if failed or not passed else 0


def disagreement(bridge: Bridge, case: Case) -> str | None:
    """How nd4r's answer differs from NumPy's, if it does."""
    results, refusal = None, None
    try:
        results = bridge.results(case)
    except RefusedError as error:
        refusal = error
    except PanicError:
        return "nd4r panics"
    try:
        expected = numpy_results(case, case.arguments)
    except (ArithmeticError, IndexError, MemoryError, TypeError, ValueError) as error:
        return None if refusal else f"only NumPy refuses: {error}"
    if results is None:
        return f"only nd4r refuses: {refusal}"
    forms = [
        ("bfloat16" if case.bfloat16 and x.dtype == "float32" else x.dtype.name, x.shape) for x in expected
    ]
    if (found := [(dtype, x.shape) for dtype, x in results]) != forms:
        return f"{found} against NumPy's {forms}"
    for number, ((_, ours), theirs) in enumerate(zip(results, expected, strict=True)):
        wrong = differs(case, ours, theirs)
        if wrong.any() and TABLE[case.name][1] in EPSILONS and theirs.dtype.kind in "fc":
            # NumPy's own rounding can exceed the tolerance, as when it sums float16 one by one.
            wrong &= differs(case, ours, precise_results(case)[number].astype(theirs.dtype))
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            beside = [np.broadcast_to(x, ours.shape)[at] for x in arrays(case) if x.shape in (ours.shape, ())]
            return f"result {number} at {at} is {ours[at]} against NumPy's {theirs[at]}, from {beside}"
    return None


def numpy_results(case: Case, arguments: tuple[Any, ...]) -> list[Array]:
    """NumPy's results, leaving the arguments as they are."""
    if case.name in IN_PLACE:
        arguments = (arguments[0].copy(), *arguments[1:])
    results = TABLE[case.name][0](*arguments)
    return [np.asarray(x) for x in (results if isinstance(results, tuple | list) else [results])]


def precise_results(case: Case) -> list[Array]:
    """NumPy's results in extended precision, or in double precision if the function has no other."""
    try:
        return numpy_results(case, tuple(widened(x, np.longdouble) for x in case.arguments))
    except TypeError:
        return numpy_results(case, tuple(map(widened, case.arguments)))


def differs(case: Case, ours: Array, theirs: Array) -> Array:
    """Which elements are not close enough."""
    match = TABLE[case.name][1]
    if theirs.dtype.kind not in "fc":
        return np.asarray(ours != theirs)
    short = case.bfloat16 and theirs.dtype == "float32"
    theirs = to_bfloat16(theirs) if short else theirs
    if case.name in UP_TO_SIGN:
        ours, theirs = np.abs(ours), np.abs(theirs)
    same = np.ones(ours.shape, bool)
    for a, b in (ours.real, theirs.real), (ours.imag, theirs.imag):
        signs_agree = np.signbit(a) == np.signbit(b) if match is Match.BITS else True
        same &= (a == b) & signs_agree | np.isnan(a) & np.isnan(b)
    if match in EPSILONS:
        limits = np.finfo(theirs.dtype)
        epsilon = BFLOAT16_EPSILON if short else float(limits.eps)
        size = np.abs(widened(theirs))
        if match in (Match.SUM, Match.SOLVER):
            size = np.full(size.shape, max(map(largest, [theirs, *arrays(case)])))
        allowed = EPSILONS[match][epsilon < 1e-6] * epsilon * np.maximum(size, float(limits.tiny))
        same |= np.isfinite(theirs) & (np.abs(widened(ours) - widened(theirs)) <= allowed)
        if theirs.dtype.kind == "c":
            # Which parts of a complex infinity are NaN depends on the order of the arithmetic.
            same |= ~np.isfinite(ours) & ~np.isfinite(theirs)
    return np.asarray(~same)


def widened(x: Argument, to: type = np.float64) -> Argument:
    """Converts the floats in an argument to a wider type."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "fc":
        return x.astype(np.promote_types(x.dtype, to))
    return [widened(item, to) for item in x] if isinstance(x, list) else x


def largest(x: Array) -> float:
    """The largest finite magnitude."""
    sizes = np.abs(x.astype(np.complex128))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def arrays(case: Case) -> list[Array]:
    """The arrays among the arguments."""
    items = [
        item
        for argument in case.arguments
        for item in (argument if isinstance(argument, list) else [argument])
    ]
    return [item for item in items if isinstance(item, np.ndarray)]


def describe(case: Case) -> str:
    """The call, with the type and shape of each array."""

    def show(x: Argument) -> str:
        if isinstance(x, np.ndarray):
            return f"{'bfloat16' if case.bfloat16 and x.dtype == 'float32' else x.dtype}{list(x.shape)}"
        return f"[{', '.join(map(show, x))}]" if isinstance(x, list) else repr(x)

    return f"{case.name}({', '.join(map(show, case.arguments))})"


if __name__ == "__main__":
    sys.exit(main())
