"""Time the peers on the suite's benchmarks, and write {benchmark: {peer: microseconds}} as JSON."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compare_arrays import time_array_peers
from race import check, time_peer
from report import Figures


def time_rows(names: Sequence[str], threads: int) -> dict[str, Figures]:
    """Times NumPy and PyTorch on those of the array rows that are among the names."""
    rows = [name.removeprefix("arrays/") for name in names if name.startswith("arrays/")]
    times = time_array_peers("--threads", threads, *rows) if rows else {}
    return {f"arrays/{row}": {"NumPy": it["numpy"], "PyTorch": it["torch"]} for row, it in times.items()}


def time_case(case: Path, threads: int) -> Figures:
    """Times each runtime that gives ONNX Runtime's outputs. Loops get the better of one thread and all."""
    times: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        reference, output = Path(scratch, "reference.npz"), Path(scratch, "output.npz")
        time_peer("onnxruntime", case, threads, reference)
        for name in ("ONNX Runtime", "OpenVINO", "rten"):
            for count in {1, threads} if (case / "loop").exists() else {threads}:
                try:
                    figures = time_peer(name.lower().replace(" ", ""), case, count, output)
                    check(output, reference, case)
                except RuntimeError as error:
                    print(f"{case.name}: left out {name}: {error}", file=sys.stderr)
                    break
                times[name] = min(figures["median_ms"] * 1e3, times.get(name, float("inf")))
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("names", nargs="*", help="benchmarks; the ONNX cases are found through ND4R_CASES")
    args = parser.parse_args()
    found = time_rows(args.names, args.threads)
    for folder in map(Path, os.environ.get("ND4R_CASES", "").split(os.pathsep)):
        if (name := f"onnx/{folder.name}") in args.names:
            print(f"timing the peers on {name}", file=sys.stderr)
            found[name] = time_case(folder, args.threads)
    args.output.write_text(json.dumps(found))
