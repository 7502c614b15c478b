"""A Spark standalone cluster on loopback, for the Python package's tests and for `spark_rows.py`."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Cluster:
    """A session, and the processes of the workers that serve it."""

    spark: SparkSession
    workers: list[subprocess.Popen[bytes]]


def kill(process: subprocess.Popen[bytes]) -> None:
    """Kills a master, or a worker with its executors, as a power cut would. Python workers then end too."""
    if process.poll() is None:
        children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=False).stdout
        process.kill()
        for child in children.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        process.wait()


@contextmanager
def cluster(folder: Path, cores: int, settings: Mapping[str, str], java: str = "") -> Iterator[Cluster]:
    """Starts a master, two workers of `cores` cores and a driver, and stops them all. Logs go to `folder`.

    Python workers find their worker's name in SPARK_WORKER_NAME. `java` has options for all JVMs.
    """
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    master = f"spark://{HOST}:{port}"
    # Masters and workers cannot do without a status page, but it too is bound to this address.
    os.environ.update(SPARK_LOCAL_IP=HOST, SPARK_LOCAL_DIRS=str(folder), PYSPARK_PYTHON=sys.executable)
    os.environ["SPARK_DAEMON_JAVA_OPTS"] = (
        f"-Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false {java}"
    )

    with ExitStack() as stack:

        def start(name: str, kind: str, *arguments: object) -> subprocess.Popen[bytes]:
            launcher = Path(pyspark.__file__).with_name("bin") / "spark-class"
            words = (
                launcher,
                f"org.apache.spark.deploy.{kind}",
                "--host",
                HOST,
                "--webui-port",
                0,
                *arguments,
            )
            process = subprocess.Popen(
                [str(word) for word in words],
                env={**os.environ, "SPARK_WORKER_NAME": name, "SPARK_HOME": str(launcher.parents[1])},
                stdout=stack.enter_context((folder / f"{name}.log").open("wb")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(kill, process)
            return process

        start("master", "master.Master", "--port", port)
        workers = [
            start(
                name, "worker.Worker", "--cores", cores, "--memory", "2g", "--work-dir", folder / name, master
            )
            for name in ("first", "second")
        ]
        common = {
            "spark.driver.extraJavaOptions": java,
            "spark.driver.host": HOST,
            "spark.executor.extraJavaOptions": java,
            "spark.log.level": "ERROR",
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            # The session begins when both workers have an executor.
            "spark.cores.max": str(2 * cores),
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        }
        spark = SparkSession.builder.master(master).config(map={**common, **settings}).getOrCreate()
        stack.callback(spark.stop)
        yield Cluster(spark, workers)
