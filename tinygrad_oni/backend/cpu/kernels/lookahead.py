"""Fetching the next block's memory a little at a time, while the multipliers work on this one."""

from ..buffers import CACHE_LINE
from .compiler import jit
from .llvm.memory import Pointer, Words, address, prefetch

LOOKAHEAD_WORDS = 6  # for each of two stretches of memory: its next address, its end, and the bytes per tile


@jit
def plan_fetch(plan: Words, stretch: int, start: Pointer, end: Pointer, tiles: int) -> None:
    plan += 3 * stretch
    plan[0], plan[1], plan[2] = address(start), address(end), (address(end) - address(start)) // tiles + CACHE_LINE


@jit
def fetch_some(plan: Words) -> None:
    for stretch in range(0, LOOKAHEAD_WORDS, 3):
        start = plan[stretch]
        plan[stretch] = min(start + plan[stretch + 2], plan[stretch + 1])
        for line in range(start, plan[stretch], CACHE_LINE):
            prefetch(line)
