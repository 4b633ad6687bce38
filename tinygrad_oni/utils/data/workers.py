"""Processes that fetch batches ahead of the program."""

import concurrent.futures
import itertools
import multiprocessing
import os
import random
import signal
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ... import backend, dtypes
from ...generator import manual_seed
from .fetching import Fetcher
from .sharing import Shared

_NO_MORE = object()


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any  # this worker's own copy


class _ThisWorker:
    """What a worker process knows. In any other, `info` stays None."""

    source: Shared
    fetcher: Fetcher
    info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Within a DataLoader's worker, which one it is. A stream uses that to read only its own share."""
    return _ThisWorker.info


def _receive(source: Shared) -> None:
    _ThisWorker.source = source
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the program decides what Ctrl-C means
    threading.Thread(target=_leave_with_the_program, daemon=True).start()


def _leave_with_the_program() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _seed_everything(seed: int) -> None:
    manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def _start(number: int, count: int, seed: int) -> None:
    backend.set_num_threads(1)
    _ThisWorker.fetcher, initialise, default_dtype = _ThisWorker.source.open()
    _ThisWorker.info = WorkerInfo(number, count, seed, _ThisWorker.fetcher.dataset)
    dtypes.set_default_dtype(default_dtype)
    _seed_everything(seed)
    if initialise is not None:
        initialise(number)


def _rewind() -> None:
    _ThisWorker.fetcher.rewind()


def _fetch(indices: Any, seed: int | None) -> list[Any]:
    """The batch in a list, which is empty at a stream's end."""
    if seed is not None:
        _seed_everything(seed)
    try:
        return [_ThisWorker.fetcher.fetch(indices)]
    except StopIteration:
        return []


def _dismiss(workers: list[ProcessPoolExecutor], pending: Iterable[Future[Any]], owner: int) -> None:
    is_idle = all(future.done() for future in pending)  # a batch that nobody wants may take for ever
    for worker in workers if os.getpid() == owner else ():
        (worker.shutdown if is_idle else worker.terminate_workers)()


class Workers:
    """One process for each, so that batches go to them in turn. They end when this object is dropped."""

    def __init__(
        self, fetcher: Fetcher, count: int, context: Any, initialise: Callable[[int], Any] | None, seed: int
    ) -> None:
        source = Shared((fetcher, initialise, dtypes.get_default_dtype()))
        self.each = [ProcessPoolExecutor(1, context, _receive, (source,)) for _ in range(count)]
        self.pending: dict[Future[list[Any]], ProcessPoolExecutor] = {}
        self.dismiss = weakref.finalize(self, _dismiss, self.each, self.pending, os.getpid())
        # Seeds for each batch make random transforms independent of the count, but would undo the user's own seeding.
        self.seeds = itertools.count(seed) if initialise is None and not fetcher.is_stream else itertools.repeat(None)
        self.epoch = 0
        try:
            for started in [
                worker.submit(_start, number, count, seed + number) for number, worker in enumerate(self.each)
            ]:
                started.result()
        finally:
            source.close()


class BatchesFromWorkers:
    """One epoch."""

    def __init__(self, workers: Workers, indices: Iterator[Any], ahead: int, timeout: float, in_order: bool) -> None:
        workers.epoch += 1
        self.workers, self.epoch, self.indices = workers, workers.epoch, indices
        self.timeout, self.in_order = timeout or None, in_order
        for rewound in [worker.submit(_rewind) for worker in workers.each]:
            rewound.result()
        self.pending = workers.pending
        self.pending.clear()  # what an unfinished epoch left
        for worker in workers.each * ahead:
            self._ask(worker)

    def _ask(self, worker: ProcessPoolExecutor) -> None:
        if (indices := next(self.indices, _NO_MORE)) is not _NO_MORE:
            self.pending[worker.submit(_fetch, indices, next(self.workers.seeds))] = worker

    def __iter__(self) -> Self:
        return self

    def _wait(self) -> Future[list[Any]]:
        awaited = list(self.pending)[: 1 if self.in_order else None]
        try:
            done = concurrent.futures.wait(awaited, self.timeout, concurrent.futures.FIRST_COMPLETED).done
            if not done:
                raise RuntimeError(f"DataLoader timed out after {self.timeout} seconds")
            future = next(x for x in awaited if x in done)
            if isinstance(future.exception(), concurrent.futures.BrokenExecutor):
                raise RuntimeError("a DataLoader worker has exited unexpectedly") from future.exception()
        except BaseException:  # a worker that is stuck would keep the program from ending
            self.workers.dismiss()
            raise
        return future

    def __next__(self) -> Any:
        if self.epoch != self.workers.epoch or not self.workers.dismiss.alive:
            raise RuntimeError("this iterator's workers have been stopped, or now serve a later one of the DataLoader")
        while self.pending:
            future = self._wait()
            worker = self.pending.pop(future)
            if future.exception() or future.result():
                self._ask(worker)
                return future.result()[0]
        raise StopIteration
