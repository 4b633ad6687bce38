"""The worker threads that kernels share, and the scratch memory of each.

Numba's own pools do not fit a library: its OpenMP layer aborts in a forked child, and its
workqueue aborts on concurrent calls and takes a hundred times as long to start a job.
"""

import atexit
import ctypes
import operator
import os
import threading

import numpy as np

from ..types import NDArray
from .board import LOCK, MAILBOX_WORDS, SCRATCH_BYTES, SIZE
from .buffers import aligned_bytes
from .building import building
from .cores import available_cores, requested_threads
lazy from .kernels import team as kernels

MAX_THREADS = 1024
_ANY_DTYPE = np.dtype(np.float32)  # for kernels that touch no floats


class _Scratch(threading.local):
    """Kept per calling thread, since a caller that finds the workers busy does all parts itself."""

    def __init__(self, size: int) -> None:
        self.memory = aligned_bytes(size * SCRATCH_BYTES).reshape(size, SCRATCH_BYTES)


def _new_held_lock() -> int:
    lock: int = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    return lock


class Team:
    """The calling thread and `size - 1` workers."""

    def __init__(self, size: int) -> None:
        kernels.run_parts.build(_ANY_DTYPE)
        serve, self._stop = kernels.serve.build(_ANY_DTYPE), kernels.stop.build(_ANY_DTYPE)
        self.size, self.scratch = size, _Scratch(size)
        self.board: NDArray = aligned_bytes(size * MAILBOX_WORDS * 8).view(np.int64)
        self.board[:] = 0
        self.board[SIZE] = size
        self._workers = []
        for part in range(1, size):
            self.board[part * MAILBOX_WORDS + LOCK] = _new_held_lock()
            worker = threading.Thread(target=serve, args=(self.board, part), name="tinygrad_oni", daemon=True)
            worker.start()
            self._workers.append(worker)

    def dismiss(self) -> None:
        self._stop(self.board)
        for worker in self._workers:
            worker.join()


_size = min(requested_threads() or available_cores(), MAX_THREADS)
_team: Team | None = None


def current_team() -> Team:
    return _team or _assemble()


def _assemble() -> Team:
    global _team
    with building():
        while (team := _team) is None:
            _team = Team(_size)
            if _team.size != _size:  # another thread has set it meanwhile
                set_num_threads(_size)
    return team


def get_num_threads() -> int:
    """The number of threads that one operation may use."""
    return _size


def set_num_threads(count: int) -> None:
    """Set the number of threads that one operation may use. Results can change with it, by rounding."""
    global _size, _team
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"set_num_threads expects a number from 1 to {MAX_THREADS}, but got {count}")
    _size, old, _team = operator.index(count), _team, None
    if old:
        old.dismiss()


@atexit.register
def _dismiss_at_exit() -> None:
    # A worker must not be spinning in compiled code when Python frees that code.
    if _team:
        _team.dismiss()


def _forget_parents_team() -> None:
    global _team
    _team = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_team)
