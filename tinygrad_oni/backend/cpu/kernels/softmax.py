"""Softmax and its logarithm along dense rows."""

from __future__ import annotations

import math

from .compiler import kernel
from .llvm.memory import Array, Pointer, WordArray
from .llvm.simd import add, filled, lanes, lanewise, load, load_padded, store
from .reduce import lane_max, lane_sum, larger
from .team import share, threaded

ELEMENTS_PER_THREAD = 4_000

_shifted_exp = lanewise(lambda xp, x, peak: xp.exp(x - peak))
_scaled = lanewise(lambda xp, x, factor: x * factor)
_lowered = lanewise(lambda xp, x, peak, log_total: (x - peak) - log_total)


@threaded
def _softmax_part(part: int, parts: int, source: Pointer, target: Pointer, rows: int, width: int, log: bool) -> None:
    size = lanes(source)
    first, last = share(rows, 1, part, parts)
    for row in range(first, last):
        x, out = source + row * width, target + row * width
        peaks, totals = filled(x, -math.inf), filled(x, 0.0)
        for j in range(0, width, size):
            peaks = larger(peaks, load_padded(x + j, width - j, -math.inf))
        peak = lane_max(peaks)
        for j in range(0, width, size):
            weights = _shifted_exp(load_padded(x + j, width - j, -math.inf), peak)
            totals = add(totals, weights)
            if not log:
                store(out + j, weights, width - j)
        if log:
            log_total = math.log(lane_sum(totals))
            for j in range(0, width, size):
                store(out + j, _lowered(load(x + j, width - j), peak, log_total), width - j)
        else:
            factor = 1 / lane_sum(totals)
            for j in range(0, width, size):
                store(out + j, _scaled(load(out + j, width - j), factor), width - j)


@kernel()
def softmax(board: WordArray, x: Array, out: Array, rows: int, width: int, log: bool) -> None:
    _softmax_part(board, rows * width // ELEMENTS_PER_THREAD, (x.data, out.data, rows, width, log))
