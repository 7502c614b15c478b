"""Race nd4r against its peers: race.py ND4R_BINARY CASE... Ratios above 1 favour nd4r."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from report import Figures, Result, chart, geomeans, table

HERE = Path(__file__).parent
RUNTIMES = ("onnxruntime", "openvino", "ncnn", "rten")
# The binaries of the folder rten and of benches/src/bin/limits.rs. Each is left out unless it is named.
RTEN, LIMITS = os.environ.get("ND4R_RTEN"), os.environ.get("ND4R_LIMITS")
XLA_TWINS = (
    "collatz",
    "rnn_scan",
    "conjugate_gradient",
    "mandelbrot",
    "kmeans",
    "overlap_add",
    "viterbi",
    "greedy_decode",
)


def call(*command: object) -> str:
    """Returns what the command printed. Raises RuntimeError with its last words if it fails."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"exit {done.returncode}: {done.stderr.strip()[-200:]}")
    return done.stdout


def input_flags(case: Path) -> list[str]:
    """Returns the arguments that give nd4r the case's inputs."""
    return [word for file in sorted(case.glob("inputs/*.npy")) for word in ("-i", f"{file.stem}={file}")]


def time_peer(peer: str, case: Path, threads: int, output: Path) -> Figures:
    """Times a peer in a process of its own, which saves its outputs."""
    # When glibc returns freed blocks to the system, XLA's time can double from page faults.
    tuning = ["MALLOC_TRIM_THRESHOLD_=1000000000", "MALLOC_MMAP_THRESHOLD_=33554432"] * (peer == "xla")
    command = [RTEN] if peer == "rten" else [sys.executable, "-B", HERE / "peer.py", peer]
    figures: Figures = json.loads(call("env", *tuning, *command, case, threads, output))
    return figures


def time_nd4r(binary: str, model: Path, case: Path, threads: int) -> Figures:
    """Times nd4r on a model or a program file."""
    flags = ("--threads", threads, "--seconds", 1, "--json")
    figures = json.loads(call(binary, "bench", model, *input_flags(case), *flags))
    return {key: figures[key] for key in ("median_ms", "first_result_ms", "peak_rss_bytes")}


def check(output: Path, reference: Path, case: Path) -> None:
    """Raises RuntimeError unless each array is within the case's relative L2 error of the reference."""
    tolerance = float((case / "tolerance").read_text()) if (case / "tolerance").exists() else 1e-4
    got, wanted = list(np.load(output).values()), list(np.load(reference).values())
    if [array.shape for array in got] != [array.shape for array in wanted]:
        raise RuntimeError("output shapes differ from ONNX Runtime's")
    for ours, theirs in zip(got, wanted, strict=True):
        error = np.linalg.norm(ours.astype("f8") - theirs) / np.linalg.norm(theirs.astype("f8"))
        if not error <= tolerance:
            raise RuntimeError(f"relative error {error:.1e} is above {tolerance}")


def check_nd4r(binary: str, case: Path, *flags: object) -> None:
    """Raises RuntimeError unless nd4r's outputs agree with ONNX Runtime's."""
    with tempfile.TemporaryDirectory() as scratch:
        reference, output = Path(scratch, "reference.npz"), Path(scratch, "output.npz")
        call(binary, "run", case / "model.onnx", *input_flags(case), "-o", output, *flags)
        time_peer("onnxruntime", case, 2, reference)
        check(output, reference, case)


def entrants(case: Path, threads: int) -> list[tuple[str, int]]:
    """Returns (peer, threads) pairs. Peers often run loops faster on one thread, so they try both."""
    counts = {1, threads} if (case / "loop").exists() else {threads}
    names = ["onnxruntime", "openvino"] + ["ncnn"] * (case / "twin.ncnn.param").exists()
    names += ["rten"] * bool(RTEN)
    return [(name, count) for name in names for count in counts] + [("xla", threads)] * (
        case.name in XLA_TWINS
    )


def race_peers(case: Path, threads: int, rounds: int, each_round: Callable[[], None]) -> dict[str, Figures]:
    """Returns {peer: its best figures}. OpenVINO and rten are left out of what they cannot run."""
    samples: defaultdict[tuple[str, int], list[Figures]] = defaultdict(list)
    field = entrants(case, threads)
    with tempfile.TemporaryDirectory() as scratch:
        reference, output = Path(scratch, "reference.npz"), Path(scratch, "output.npz")
        time_peer("onnxruntime", case, threads, reference)
        for _ in range(rounds):
            each_round()
            for peer, count in list(field):
                try:
                    figures = time_peer(peer, case, count, output)
                    check(output, reference, case)
                    samples[peer, count].append(figures)
                except RuntimeError as error:
                    if peer not in ("openvino", "rten"):
                        raise
                    print(f"{case.name}: left out {peer}: {error}", file=sys.stderr)
                    field.remove((peer, count))
    ranked = sorted(samples.items(), key=lambda item: -medians(item[1])["median_ms"])
    return {peer: medians(runs) for (peer, _), runs in ranked}


def medians(runs: Sequence[Figures]) -> Figures:
    """Returns the median of each figure."""
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def least_ms(binary: str, case: Path, threads: int) -> float:
    """Returns the time of the plain algorithm, at the limit of the multipliers or else of memory."""
    limits = json.loads(call(LIMITS, threads))
    plan = json.loads(call(binary, "explain", case / "model.onnx", *input_flags(case), "--json"))
    seconds = plan["flops"] / limits["flops_per_second"], plan["moved_bytes"] / limits["bytes_per_second"]
    return float(1e3 * max(seconds))


def race(binary: str, case: Path, threads: int, rounds: int) -> Result:
    """Returns the times and the ratios best peer / nd4r, after checking nd4r's outputs."""
    check_nd4r(binary, case, "--threads", threads)
    runs: list[Figures] = []

    def turn() -> None:
        runs.append(time_nd4r(binary, case / "model.onnx", case, threads))
        if LIMITS and not (case / "loop").exists():
            runs[-1]["share"] = least_ms(binary, case, threads) / runs[-1]["median_ms"]

    peers = race_peers(case, threads, rounds, turn)
    ours = medians(runs)

    def ratio(key: str, names: Iterable[str]) -> float:
        return min(peers[name][key] for name in names if name in peers) / ours[key]

    ratios = {
        "speed": ratio("median_ms", RUNTIMES),
        "memory": ratio("peak_rss_bytes", RUNTIMES[:2]),
        "start": ratio("first_result_ms", RUNTIMES[:2]),
    }
    if "xla" in peers:
        ratios["speed_vs_xla"] = ratio("median_ms", ["xla"])
    times = {name: figures["median_ms"] for name, figures in {"nd4r": ours, **peers}.items()}
    print(f"{case.name}: {describe(ratios)}", file=sys.stderr, flush=True)
    return Result(case.name, times, ratios, ours.get("share"))


def race_start(binary: str, case: Path, threads: int, rounds: int) -> Figures:
    """Returns the ratio of times to the first result: OpenVINO's warm model cache / nd4r's program file."""
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "model.nd4r")
        call(binary, "compile", case / "model.onnx", *input_flags(case), "-o", program)
        pairs = [
            (
                time_peer("openvino_cached", case, threads, Path(scratch, "output.npz")),
                time_nd4r(binary, program, case, threads),
            )
            for _ in range(rounds + 1)
        ][1:]  # The first round fills the caches.
    theirs, ours = (medians(side)["first_result_ms"] for side in zip(*pairs, strict=True))
    print(f"{case.name}: first result in {ours:.1f} ms, OpenVINO {theirs:.1f} ms", flush=True)
    return {"cached_start": theirs / ours}


def describe(ratios: Figures) -> str:
    """Returns the ratios as one line."""
    return ", ".join(f"{key} {value:.2f}x" for key, value in ratios.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--start", action="store_true", help="race to the first result from a compiled file")
    parser.add_argument("--chart", type=Path, help="where to write the speeds as an SVG picture")
    args = parser.parse_args()
    if args.start:
        starts = [race_start(args.binary, case, args.threads, args.rounds) for case in args.cases]
        print("geometric mean:", describe(geomeans(starts)))
    else:
        results = [race(args.binary, case, args.threads, args.rounds) for case in args.cases]
        print(table(results))
        if args.chart:
            args.chart.write_text(chart(results), encoding="utf-8")
