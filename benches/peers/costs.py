"""Compare predicted and measured times: costs.py ND4R_BINARY CASE... Run `nd4r calibrate` first."""

import json
import statistics
import sys
from pathlib import Path

from race import call, input_flags

ROUNDS = 3


def figure(binary: str, command: list[str], case: Path, key: str) -> float:
    """Returns one figure that a command gives for the case's model."""
    return float(json.loads(call(binary, *command, case / "model.onnx", *input_flags(case), "--json"))[key])


if __name__ == "__main__":
    nd4r, cases = sys.argv[1], [Path(case) for case in sys.argv[2:]]
    # In turns, so that a noisy moment spoils only one of a case's rounds.
    bench = ["bench", "--seconds", "0.5"]
    rounds = [[figure(nd4r, bench, case, "median_ms") for case in cases] for _ in range(ROUNDS)]
    errors = []
    print("| Case | Predicted, ms | Measured, ms | Error |\n|---|--:|--:|--:|")
    for case, times in zip(cases, zip(*rounds, strict=True), strict=True):
        predicted, measured = figure(nd4r, ["explain"], case, "predicted_ms"), statistics.median(times)
        errors.append(abs(predicted / measured - 1))
        print(f"| `{case.name}` | {predicted:.2f} | {measured:.2f} | {predicted / measured - 1:+.0%} |")
    print(f"median error: {statistics.median(errors):.1%}")
