"""Score 100,000 rows on a Spark cluster on loopback, with nd4r and with ONNX Runtime: spark_rows.py.

Both jobs go through `predict_batch_udf`, with a broadcast model and one thread for each of two workers.
"""

import math
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper, parser
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import DataFrame, functions, types

from nd4r.spark import predict
from spark_cluster import cluster

ROWS, FEATURES, CLASSES, ROUNDS = 100_000, 32, 10, 3
HIDDEN_LAYERS = ([64], [1024, 1024])


def perceptron(widths: list[int]) -> bytes:
    """Returns a network of dense layers with random weights, from `x` to `y`."""
    last, random = len(widths) - 2, np.random.default_rng(0)
    layers = "".join(f"p{n} = MatMul(x{n}, w{n}) x{n + 1} = Relu(p{n}) " for n in range(last))
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        perceptron (float[n, {widths[0]}] x) => (float[n, {widths[-1]}] y) {{
            x0 = Identity(x) {layers} logits = MatMul(x{last}, w{last}) y = Softmax(logits)
        }}""")
    for n, shape in enumerate(pairwise(widths)):
        weights = random.standard_normal(shape, np.float32) / np.float32(math.sqrt(shape[0]))
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{n}"))
    contents: bytes = model.SerializeToString()
    return contents


def with_onnx_runtime(frame: DataFrame, model: bytes) -> DataFrame:
    """Returns what `nd4r.spark.predict` does, though it checks no row."""
    shipped = frame.sparkSession.sparkContext.broadcast(model)

    def start_worker() -> Callable[[NDArray[Any]], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(shipped.value, options)
        return lambda x: session.run(None, {"x": x})[0]

    scores = types.ArrayType(types.FloatType())
    score = predict_batch_udf(
        start_worker, return_type=scores, batch_size=10_000, input_tensor_shapes=[[FEATURES]]
    )
    return frame.withColumn("y", score("x"))


def race(frame: DataFrame, widths: list[int]) -> None:
    """Prints the rows per second of both jobs, which take turns. The first round warms up."""
    model = perceptron(widths)
    jobs = {"nd4r": predict(frame, model), "ONNX Runtime": with_onnx_runtime(frame, model)}
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS + 1):
        totals = []
        for name, job in jobs.items():
            start = time.perf_counter()
            totals.append(job.select(functions.sum(job.y[0])).collect()[0][0])
            times[name].append(time.perf_counter() - start)
        np.testing.assert_allclose(totals[0], totals[1], rtol=1e-5)
    rates = ", ".join(f"{name} {ROWS / statistics.median(all_[1:]):,.0f}" for name, all_ in times.items())
    print(f"layers of {widths}: {rates} rows per second", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder), 1, {}) as machines:
        features = functions.array(*(functions.randn(seed).cast("float") for seed in range(FEATURES)))
        rows = machines.spark.range(ROWS, numPartitions=4).select(features.alias("x")).cache()
        for hidden in HIDDEN_LAYERS:
            race(rows, [FEATURES, *hidden, CLASSES])
