"""PySpark's daemon, with workers that log each load and run to the folder that WATCH_FOLDER names.

While that folder has a file "NAME.hold", the worker NAME stalls once it has scored the number of rows in it.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from pyspark import daemon

import nd4r


def events(folder: Path, kind: str) -> list[dict]:
    lines = (folder / "events").read_text().split("\n")[:-1]
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def rows_scored(folder: Path, worker: str) -> int:
    return sum(run["rows"] for run in events(folder, "run") if run["worker"] == worker)


def watch(folder: Path, worker: str) -> None:
    def log(**event: object) -> None:
        with (folder / "events").open("a") as file:
            file.write(json.dumps({"worker": worker, **event}) + "\n")

    def init(program: nd4r.Program, *_: object) -> None:
        log(event="load", threads=program.threads)

    def run(program: nd4r.Program, inputs: dict) -> dict:
        with suppress(FileNotFoundError):
            while int((folder / f"{worker}.hold").read_text()) <= rows_scored(folder, worker):
                time.sleep(0.05)
        log(event="run", rows=len(next(iter(inputs.values()))))
        return super(nd4r.Program, program).run(inputs)

    nd4r.Program.__init__, nd4r.Program.run = init, run


if __name__ == "__main__":
    watch(Path(os.environ["WATCH_FOLDER"]), os.environ["SPARK_WORKER_NAME"])
    daemon.manager()
