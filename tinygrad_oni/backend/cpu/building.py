"""Importing Numba and compiling a kernel are steps that must not be left half done.

An exception from a signal handler would leave Numba broken for good, and a forked child would
inherit locks that no thread will release. So both wait until the step is over.
"""

import contextlib
import logging  # noqa: F401  Numba needs its lock, so a fork must take that after ours: hooks run latest first
import os
import signal
import threading
from collections.abc import Iterator

lazy import numba

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextlib.contextmanager
def building() -> Iterator[None]:
    with _lock, contextlib.ExitStack() as afterwards:
        if threading.current_thread() is threading.main_thread():
            _postpone_signals(afterwards)
        # NUMBA_DISABLE_JIT is for debugging the user's own functions. Kernels cannot run as plain Python.
        afterwards.callback(setattr, numba.config, "DISABLE_JIT", numba.config.DISABLE_JIT)
        numba.config.DISABLE_JIT = False
        yield


def _postpone_signals(afterwards: contextlib.ExitStack) -> None:
    numbers = map(int, signal.valid_signals())
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    arrived: set[int] = set()

    def deliver() -> None:
        for number in arrived:
            handlers[number](number, None)

    afterwards.callback(deliver)
    for number, handler in handlers.items():
        afterwards.callback(signal.signal, number, handler)
        signal.signal(number, lambda number, _: arrived.add(number))
