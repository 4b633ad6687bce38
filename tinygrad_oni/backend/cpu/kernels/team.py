"""How a kernel shares its parts among the threads of `threads.Team`.

Each worker has a mailbox. The caller posts a part to each, does the first part itself, and then
takes back whatever has not been started. So it never waits for a worker that is asleep or gone.
"""

import sys
from collections.abc import Callable
from typing import Any

from numba.core import types

from ..board import ARGUMENTS, ASLEEP, BUSY, FUNCTION, LOCK, MAILBOX_WORDS, PARTS, SIZE, STATE, STOPPING
from .compiler import jit, kernel, routine
from .llvm.calls import call_address, job_maker, spin_hint
from .llvm.memory import WordArray, Words, atomic_read, atomic_replace, atomic_swap

IDLE, POSTED, RUNNING = 0, 1, 2
# Long enough to bridge the Python between two kernels, short enough to leave other pools their cores.
SPINS_BEFORE_SLEEP = 10_000
SPINS_PER_YIELD = 256

# CPython's own locks are portable and need no GIL.
_acquire = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.int64, types.int32))
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))
_yield = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


@jit
def _pause(spins: int) -> int:
    spin_hint()
    if spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1:
        _yield()
    return spins + 1


@kernel()
def serve(board: WordArray, part: int) -> None:
    """A worker's whole life."""
    mailbox, spins = board.data + part * MAILBOX_WORDS, 0
    while not atomic_read(board.data + STOPPING):
        if atomic_read(mailbox + STATE) == POSTED and atomic_replace(mailbox + STATE, POSTED, RUNNING):
            call_address(mailbox[FUNCTION], mailbox[ARGUMENTS], part, mailbox[PARTS])
            atomic_swap(mailbox + STATE, IDLE)
            spins = 0
        elif spins < SPINS_BEFORE_SLEEP:
            spins = _pause(spins)
        else:
            atomic_swap(mailbox + ASLEEP, 1)
            needed = atomic_read(mailbox + STATE) == POSTED or atomic_read(board.data + STOPPING) == 1
            # Whoever else clears ASLEEP also releases the lock, and that release must be consumed.
            if not (needed and atomic_swap(mailbox + ASLEEP, 0) == 1):
                _acquire(mailbox[LOCK], 1)
            spins = 0


@jit
def _wake(mailbox: Words) -> None:
    if atomic_read(mailbox + ASLEEP) and atomic_swap(mailbox + ASLEEP, 0):
        _release(mailbox[LOCK])


@kernel()
def stop(board: WordArray) -> None:
    atomic_swap(board.data + STOPPING, 1)
    for part in range(1, board.data[SIZE]):
        _wake(board.data + part * MAILBOX_WORDS)


@routine()
def run_parts(board: Words, function: int, arguments: int, parts: int) -> None:
    if parts == 1 or not atomic_replace(board + BUSY, 0, 1):  # another Python thread has the workers
        for part in range(parts):
            call_address(function, arguments, part, parts)
        return
    for part in range(1, parts):
        mailbox = board + part * MAILBOX_WORDS
        mailbox[FUNCTION], mailbox[ARGUMENTS], mailbox[PARTS] = function, arguments, parts
        atomic_swap(mailbox + STATE, POSTED)
        _wake(mailbox)
    call_address(function, arguments, 0, parts)
    for part in range(1, parts):
        state, spins = board + part * MAILBOX_WORDS + STATE, 0
        if atomic_read(state) == POSTED and atomic_replace(state, POSTED, IDLE):
            call_address(function, arguments, part, parts)
        while atomic_read(state) != IDLE:
            spins = _pause(spins)
    atomic_swap(board + BUSY, 0)


def threaded(task: Callable[..., Any]) -> Any:
    """Turn `task(part, parts, *arguments)` into a jitted `launch(board, wanted_parts, arguments)`."""
    make_job = job_maker(jit(task))

    def launch(board: WordArray, wanted_parts: int, arguments: tuple[Any, ...]) -> None:
        function, packed = make_job(*arguments)
        run_parts(board.data, function, packed, max(1, min(wanted_parts, board.data[SIZE])))

    launch.__qualname__ = f"launch_{task.__module__}_{task.__qualname__}"
    return jit(launch)


@jit
def share(total: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """The start and end of one part of `total` items, cut at multiples of `unit`."""
    units = (total + unit - 1) // unit
    return min(total, units * part // parts * unit), min(total, units * (part + 1) // parts * unit)
