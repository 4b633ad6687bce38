"""Runs each engine in a process of its own, and lets them take turns, since a machine's speed drifts."""

import multiprocessing
import os
import statistics
import time
from pathlib import Path

import numpy as np

TURN_SECONDS = 0.3
REST_SECONDS = 0.1  # lets the previous engine's threads stop spinning


def peak_megabytes():
    """This process's peak resident memory. Linux only; getrusage would report the parent's peak too."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def median_seconds(function, budget=TURN_SECONDS):
    function()
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _serve(connection, make, arguments):
    subject = make(*arguments)
    while (request := connection.recv()) is not None:
        connection.send(request(subject))


class Worker:
    """Holds `make(*arguments)` in a fresh process. `worker.run(f)` returns `f` of it."""

    def __init__(self, make, *arguments):
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow whoever uses OpenBLAS
            os.environ.pop(name, None)
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, make, arguments), daemon=True)
        self.process.start()
        theirs.close()

    def run(self, function):
        self.connection.send(function)
        return self.connection.recv()

    def close(self):
        self.connection.send(None)
        self.process.join()


def take_turns(workers, measure, rounds):
    """The median over rounds of `measure` in each worker."""
    results = {name: [] for name in workers}
    for _ in range(rounds):
        for name, worker in workers.items():
            time.sleep(REST_SECONDS)
            results[name].append(worker.run(measure))
    return {name: np.median(values, axis=0) for name, values in results.items()}
