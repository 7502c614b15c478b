"""Threads, signals and forks. Only a failing test waits for `PATIENCE`."""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import nd4r
from models import COUNT, OUTER, product, whole_numbers

PATIENCE = 60
ENDLESS = {"n": 2**62, "x": [0, 0]}
WEIGHTS, X = whole_numbers(512, 512), whole_numbers(512, 512, seed=1)


@pytest.mark.parametrize("memory_limit", [None, "2MB"])
def test_threads_share_a_program(memory_limit: str | None) -> None:
    program = nd4r.load(OUTER, memory_limit=memory_limit)

    def work(seed: int) -> None:
        x = whole_numbers(1 + seed * 37 % 400, 1, seed=seed)
        assert_array_equal(program.run({"x": x})["y"].copy(), x * x.T)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(200)))


@contextmanager
def ctrl_c_soon(handler: Callable[..., object]) -> Iterator[None]:
    """The signal comes from a Python thread, which can send it only if the run has released the GIL."""
    before, timer = (
        signal.signal(signal.SIGINT, handler),
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]),
    )
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_loop() -> None:
    program = nd4r.load(COUNT)
    with ctrl_c_soon(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        program.run(ENDLESS)
    with ctrl_c_soon(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        program.profile(ENDLESS)
    assert program.run({"n": 2, "x": [0, 1]})["y"].tolist() == [2, 3]


def test_a_handler_that_does_not_raise_lets_the_run_go_on() -> None:
    program, other, seen = nd4r.load(COUNT), nd4r.load(COUNT), []

    def handle(*_: object) -> None:
        seen.append(other.run({"n": 1, "x": [0, 1]})["y"].tolist())

    with ctrl_c_soon(handle), pytest.raises(TimeoutError):
        program.run(ENDLESS, timeout=1)
    assert seen == [[1, 2]]


def in_forks(work: Callable[[], None], count: int = 1) -> None:
    for _ in range(count):
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join(PATIENCE)
        child.kill()
        assert child.exitcode == 0


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it counts threads as Linux lists them")
def test_a_forked_process_has_threads_again() -> None:
    program, expected = nd4r.load(product(WEIGHTS), threads=4), X @ WEIGHTS

    def work() -> None:
        assert_array_equal(program.run({"x": X})["y"], expected)
        assert len(list(Path("/proc/self/task").iterdir())) >= 4

    def work_and_fork() -> None:
        work()
        in_forks(work)

    work()
    in_forks(work_and_fork)


def test_forking_while_other_threads_run() -> None:
    program, expected, done = nd4r.load(product(WEIGHTS), threads=2), X @ WEIGHTS, threading.Event()

    def work() -> None:
        assert_array_equal(program.run({"x": X})["y"], expected)

    def keep_working() -> None:
        while not done.is_set():
            program.run({"x": X})

    work()
    with ThreadPoolExecutor(3) as threads:
        busy = [threads.submit(keep_working) for _ in range(3)]
        try:
            in_forks(work, 20)
        finally:
            done.set()
    assert [thread.result() for thread in busy] == [None] * 3


def test_a_spawned_process_gets_a_pickle() -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        outputs = pool.apply(nd4r.load(COUNT).run, [{"n": 2, "x": [0, 1]}])
    assert outputs["y"].tolist() == [2, 3]
