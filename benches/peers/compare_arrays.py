"""Compare nd4r with NumPy, PyTorch and ndarray on the array rows. Ratios above 1 favour nd4r."""

import argparse
import json
import statistics
import sys

from race import HERE, call
from report import Figures

PEERS = ("numpy", "torch")
# The rows whose time is mostly the overhead of a call.
SMALL = ("add_256", "exp_256", "sum_256", "argmax_256", "chain_256", "matmul_f32_16", "matmul_f32_64")
# These would override OpenBLAS's own choice of kernels and block sizes.
UNSET = ("-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE")


def time_array_peers(*flags: object) -> dict[str, Figures]:
    """Returns {row: {peer: microseconds}}, from arrays.py in a process of its own."""
    times: dict[str, Figures] = json.loads(
        call("env", *UNSET, sys.executable, "-B", HERE / "arrays.py", *flags)
    )
    return times


def measure(binary: str, rounds: int) -> dict[str, Figures]:
    """Returns {row: {library: median microseconds}}. Only ndarray may lack a row."""
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(json.loads(call(binary, "--json")))
        theirs.append(time_array_peers())
        if unmatched := ours[-1].keys() ^ theirs[-1].keys():
            raise RuntimeError(f"only one side has the rows {', '.join(sorted(unmatched))}")
    ndarray = json.loads(call(binary, "--json", "--ndarray"))
    rows = {}
    for row in theirs[0]:
        times = {peer: statistics.median(run[row][peer] for run in theirs) for peer in PEERS}
        times["nd4r"] = statistics.median(run[row] for run in ours)
        if row in ndarray:
            times["ndarray"] = ndarray[row]
        rows[row] = times
    return rows


def cell(microseconds: float | None) -> str:
    """Returns a time with three significant digits or more, or nothing for a missing one."""
    if microseconds is None:
        return ""
    return f"{microseconds:,.0f}" if microseconds >= 99.95 else f"{microseconds:#.3g}"


def report(rows: dict[str, Figures]) -> None:
    """Prints the table in Markdown, and then its summary."""
    ratios = {row: min(times[peer] for peer in PEERS) / times["nd4r"] for row, times in rows.items()}
    print("| Row | nd4r, µs | NumPy, µs | PyTorch, µs | ndarray, µs | Faster of NumPy and PyTorch / nd4r |")
    print("|---|--:|--:|--:|--:|--:|")
    for row, times in rows.items():
        cells = " | ".join(cell(times.get(library)) for library in ("nd4r", *PEERS, "ndarray"))
        print(f"| {row} | {cells} | {ratios[row]:.2f}x |")
    print()
    for kind, names in (("small", SMALL), ("other", [row for row in rows if row not in SMALL])):
        mean = statistics.geometric_mean(ratios[row] for row in names)
        print(f"- Geometric mean on the {len(names)} {kind} rows: {mean:.2f}x")
    worst = min(ratios, key=lambda row: ratios[row])
    print(f"- Worst row: {worst}, {ratios[worst]:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="prints {row: microseconds} for --json and for --json --ndarray")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    report(measure(args.binary, args.rounds))
