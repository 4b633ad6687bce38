"""Work that walks along or between the rows of dense memory."""

from __future__ import annotations

from .compiler import kernel
from .llvm.memory import Array, WordArray
from .llvm.simd import add, lanes, load, store
from .team import share, threaded

ELEMENTS_PER_THREAD = 16_000


@threaded
def _running_sum_part(part: int, parts: int, x: Array, out: Array, rows: int, width: int, backwards: bool) -> None:
    first, last = share(rows, 1, part, parts)
    for row in range(first, last):
        total, at, way = 0.0, row * width + (width - 1) * backwards, -1 if backwards else 1
        for _ in range(width):
            total += x.data[at]  # in float64, as one long chain of roundings would drift
            out.data[at] = total
            at += way


@kernel()
def running_sum(board: WordArray, x: Array, out: Array, rows: int, width: int, backwards: bool) -> None:
    _running_sum_part(board, rows * width // ELEMENTS_PER_THREAD, (x, out, rows, width, backwards))


@threaded
def _add_rows_part(part: int, parts: int, values: Array, indices: WordArray, total: Array, width: int) -> None:
    # Each thread owns a range of the target's rows, so repeated indices need no lock and add in order.
    low, high = share(total.shape[0], 1, part, parts)
    for row in range(indices.shape[0]):
        if low <= indices.data[row] < high:
            source, target = values.data + row * width, total.data + indices.data[row] * width
            for j in range(0, width, lanes(target)):
                store(target + j, add(load(target + j, width - j), load(source + j, width - j)), width - j)


@kernel()
def add_rows(board: WordArray, values: Array, indices: WordArray, total: Array, width: int) -> None:
    """total[indices[i]] += values[i]. An index outside the range is skipped."""
    _add_rows_part(board, indices.shape[0] * width // ELEMENTS_PER_THREAD, (values, indices, total, width))
