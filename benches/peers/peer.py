"""Time one peer on one case: peer.py PEER CASE THREADS OUTPUT.npz. Prints its figures as JSON."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Run = Callable[[], Sequence[Array]]
# Each peer imports its library and then returns one of these, which loads a case and returns its run.
Loader = Callable[[Path, Feed], Run]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def memory(field: str) -> int:
    """Returns one of this process's memory figures in bytes."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def onnxruntime(threads: int) -> Loader:
    """ONNX Runtime's CPU provider with its default optimisations."""
    import onnxruntime as ort

    def load(case: Path, feed: Feed) -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        model = ort.InferenceSession(case / "model.onnx", options, providers=["CPUExecutionProvider"])
        return lambda: model.run(None, feed)

    return load


def openvino(threads: int, cached: bool = False) -> Loader:
    """OpenVINO tuned for latency, at full precision."""
    import openvino as ov

    def load(case: Path, feed: Feed) -> Run:
        config = {
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "CACHE_DIR": str(case / "openvino-cache") if cached else "",
        }
        request = ov.Core().compile_model(case / "model.onnx", "CPU", config).create_infer_request()
        return lambda: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()

    return load


def openvino_cached(threads: int) -> Loader:
    """OpenVINO with its cache of compiled models, which it keeps in the case's folder."""
    return openvino(threads, cached=True)


def ncnn(threads: int) -> Loader:
    """The case's converted twin in ncnn, at full precision."""
    import ncnn

    def load(case: Path, feed: Feed) -> Run:
        net = ncnn.Net()
        net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
        for lossy in ("use_fp16_storage", "use_fp16_packed", "use_fp16_arithmetic", "use_bf16_storage"):
            setattr(net.opt, lossy, False)
        net.load_param(str(case / "twin.ncnn.param"))
        net.load_model(str(case / "twin.ncnn.bin"))
        picture = ncnn.Mat(feed["x"][0]).clone()

        def run() -> list[Array]:
            extractor = net.create_extractor()
            extractor.input("in0", picture)
            return [np.array(extractor.extract("out0")[1]).reshape(1, -1)]

        return run

    return load


def xla(_threads: int) -> Loader:
    """The case's JAX twin, compiled by XLA, which chooses its own threads."""
    import jax

    import xla_twins

    def load(case: Path, feed: Feed) -> Run:
        compiled, arrays = jax.jit(getattr(xla_twins, case.name)), jax.device_put(feed)
        return lambda: jax.block_until_ready(compiled(**arrays))

    return load


PEERS: dict[str, Callable[[int], Loader]] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "openvino_cached": openvino_cached,
    "ncnn": ncnn,
    "xla": xla,
}


def main(peer: str, case: str, threads: str, output: str) -> None:
    """Saves the first outputs, then runs for a second. Imports count in neither time nor memory."""
    feed = {file.stem: np.load(file) for file in Path(case, "inputs").glob("*.npy")}
    load = PEERS[peer](int(threads))
    before, start = memory("VmRSS"), time.perf_counter()
    run = load(Path(case), feed)
    outputs = run()
    first = time.perf_counter() - start
    np.savez(output, *outputs)
    times: list[float] = []
    stop = time.perf_counter() + 1
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    print(
        json.dumps(
            {
                "median_ms": statistics.median(times) * 1e3,
                "first_result_ms": first * 1e3,
                "peak_rss_bytes": memory("VmHWM") - before,
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
