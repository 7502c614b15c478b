"""nd4r.spark on a standalone cluster of a master and two workers. The last test kills one of them."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession

import nd4r
from models import model, product, whole_numbers
from nd4r.spark import predict
from spark_cluster import Cluster, cluster, kill
from watched_daemon import events, rows_scored

ROWS, PARTITIONS = 100_000, 8
PRIMES = np.array([3, 5, 7, 11, 13, 17, 19, 23])
NETWORK = model(
    """(float[n, 8] x) => (int64[n] label, float[n, 10] scores) {
        wide = MatMul(x, first)
        hidden = Relu(wide)
        scores = MatMul(hidden, second)
        label = ArgMax <axis = 1, keepdims = 0> (scores)
    }""",
    first=whole_numbers(8, 256),
    second=whole_numbers(256, 10, seed=1),
)
WEIGHTS = whole_numbers(2, 3)
PAIRS = nd4r.load(product(WEIGHTS))
GRIDS = nd4r.load(model("(int8[n, 2, 2] x) => (int8[n, 2, 2] y) { y = Transpose <perm = [0, 2, 1]> (x) }"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def machines(folder: Path) -> Iterator[Cluster]:
    settings = {
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parent),
        "spark.executorEnv.WATCH_FOLDER": str(folder),
        "spark.python.daemon.module": "watched_daemon",
        "spark.task.cpus": "3",
        "spark.task.maxFailures": "2",
    }
    # Short-lived JVMs start sooner without the optimising compiler.
    with cluster(folder, 3, settings, java="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC") as started:
        yield started


@pytest.fixture
def spark(machines: Cluster, folder: Path) -> SparkSession:
    (folder / "events").write_text("")
    return machines.spark


def score_all(spark: SparkSession) -> DataFrame:
    features = ", ".join(f"id % {prime}" for prime in PRIMES)
    frame = spark.range(ROWS, numPartitions=PARTITIONS).selectExpr("id", f"array({features}) as features")
    return predict(frame, NETWORK, {"x": "features"}, memory_limit="4MB").drop("features")


def check_all(scored: DataFrame) -> None:
    table = scored.toArrow().sort_by("id")
    local = nd4r.load(NETWORK).run({"x": np.float32(np.arange(ROWS)[:, None] % PRIMES)})
    assert_array_equal(table["id"], np.arange(ROWS))
    assert_array_equal(table["label"], local["label"])
    assert_array_equal(table["scores"].combine_chunks().flatten(), local["scores"].ravel())


def test_a_cluster_gives_the_local_results(spark: SparkSession, folder: Path) -> None:
    check_all(score_all(spark))
    loads, batches = events(folder, "load"), [run["rows"] for run in events(folder, "run")]
    assert sorted((load["worker"], load["threads"]) for load in loads) == [("first", 3), ("second", 3)]
    assert sum(batches) == ROWS
    program = nd4r.load(NETWORK, threads=3)
    assert 3_900_000 < program.estimate({"x": (max(batches), 8)}).peak_bytes <= 4_000_000


def test_kinds_of_columns(spark: SparkSession, tmp_path: Path) -> None:
    graph = """(float[3, 2] vector, double[3, 2] parts, int8[3, 2, 2] grid, int32[3] count,
        float16[3, k] open) => (float[3, 2] a, double[3, 2] b, int8[3, 2, 2] c, bool[3] d, float16[3, k] e,
        seq(int32) left_out) {
        a = Neg(vector)
        b = Neg(parts)
        c = Transpose <perm = [0, 2, 1]> (grid)
        d = Cast <to = 9> (count)
        e = Neg(open)
        left_out = SequenceConstruct(count)
    }"""
    (tmp_path / "only-here.onnx").write_bytes(model(graph))
    frame = spark.range(4, numPartitions=1).selectExpr(
        "id as count",
        "id * 0.5 as `odd.name`",
        "array(array(id, 1), array(2, 3)) as grid",
        "array(id, 7d) as open",
    )
    scored = predict(
        frame.withColumn("vector", array_to_vector(frame.open)),
        tmp_path / "only-here.onnx",
        {"parts": ["count", "odd.name"]},
        outputs={"a": "a", "b": "b", "c": "c", "d": "is.set", "e": "e"},
        shapes={"open": [2]},
    )
    assert [tuple(row[-5:]) for row in scored.collect()] == [
        ([-n, -7], [-n, -n / 2], [n, 2, 1, 3], n > 0, [-n, -7]) for n in range(4)
    ]
    assert dict(scored.dtypes)["is.set"] == "boolean"
    assert predict(frame.where("count < 0"), PAIRS, {"x": "open"}).collect() == []


@pytest.mark.parametrize(
    ("program", "good", "bad", "message"),
    [
        (PAIRS, "array(1d, 2d)", "null", "is null, but input 'x' takes float32[2] from each row"),
        (PAIRS, "array(1d, 2d)", "array(1d, null)", "holds a null"),
        (PAIRS, "array(1d, 2d)", "array(1d, 2d, 3d)", "has length 3"),
        (GRIDS, "array(array(1, 2), array(3, 4))", "array(array(1), array(2, 3, 4))", "holds an array whose"),
        (GRIDS, "array(1, 2, 3, 4)", "array(1, 2, 3, 400)", "holds a number that is out of range"),
    ],
)
def test_a_bad_row_is_named(
    spark: SparkSession, program: nd4r.Program, good: str, bad: str, message: str
) -> None:
    frame = spark.range(5, numPartitions=1).selectExpr(f"if(id = 3, {bad}, {good}) as data")
    with pytest.raises(Exception, match=re.escape(f"a row of column 'data' {message}")):
        predict(frame, program, {"x": "data"}).collect()


def test_a_null_number_is_not_taken_for_nan(spark: SparkSession) -> None:
    frame = spark.range(5, numPartitions=1).selectExpr("id", "if(id = 3, null, 1d) as data")
    with pytest.raises(Exception, match="a row of column 'data' is null"):
        predict(frame, PAIRS, {"x": ["id", "data"]}).collect()


@pytest.mark.parametrize(
    ("program", "inputs", "options", "message"),
    [
        (PAIRS, {}, {}, "no column is named 'x'"),
        (PAIRS, {"z": "pair"}, {}, "no input is named 'z'"),
        (PAIRS, {"x": "text"}, {}, "column 'text' is array<string>, but input 'x' takes float32[2]"),
        (PAIRS, {"x": "id"}, {}, "column 'id' is bigint, but"),
        (PAIRS, {"x": ["id"] * 3}, {}, "found 3 columns"),
        (PAIRS, {"x": "pair"}, {"shapes": {"x": [5]}}, "must be float32[n, 2], but found float32[1, 5]"),
        (PAIRS, {"x": "pair"}, {"outputs": {"y": "ID"}}, "a column is named 'ID' already"),
        (PAIRS, {"x": "pair"}, {"outputs": {"z": "z"}}, "no output is named 'z'"),
        (GRIDS, {"x": "pair"}, {}, "column 'pair' is array<double>, but input 'x' takes int8[2, 2]"),
        (
            nd4r.load(model("(float[n, k] x) => (float[n, k] y) { y = Neg(x) }")),
            {"x": "pair"},
            {},
            "`shapes`",
        ),
    ],
)
def test_a_bad_plan_fails_at_once(
    spark: SparkSession, program: nd4r.Program, inputs: dict, options: dict, message: str
) -> None:
    frame = spark.range(1).selectExpr("id", "array(1d, 2d) as pair", "array('a', 'b') as text")
    with pytest.raises(ValueError, match=re.escape(message)):
        predict(frame, program, inputs, **options)


def test_no_row_is_lost_or_doubled_when_a_worker_dies(
    spark: SparkSession, machines: Cluster, folder: Path
) -> None:
    """The first worker finishes one task and dies in the middle of the next. Until then the second waits."""
    task, holds = ROWS // PARTITIONS, [folder / "first.hold", folder / "second.hold"]
    holds[0].write_text(str(task + 1))
    holds[1].write_text("0")
    with ThreadPoolExecutor(1) as background:
        job = background.submit(score_all(spark).write.parquet, str(folder / "scores"))
        try:
            while not job.done() and rows_scored(folder, "first") <= task:
                time.sleep(0.05)
            kill(machines.workers[0])
        finally:
            for hold in holds:
                hold.unlink()
        job.result()
    assert rows_scored(folder, "first") > task and rows_scored(folder, "second") == ROWS - task
    check_all(spark.read.parquet(str(folder / "scores")))
