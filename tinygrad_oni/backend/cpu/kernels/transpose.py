"""Copies between memory layouts, a register's square at a time."""

from __future__ import annotations

from .compiler import kernel
from .llvm.memory import Array, WordArray
from .llvm.simd import lanes, load, store
from .llvm.tile import Matrix
from .product import ceil_div, copy_block, row_major, step, transposed
from .reduce import add
from .team import share, threaded

ELEMENTS_PER_THREAD = 12_000


@threaded
def _copy_part(part: int, parts: int, source: Array, target: Array) -> None:
    batches, rows, columns = target.shape[0], target.shape[1], target.shape[2]
    side = 4 * lanes(target.data)
    bands = ceil_div(rows, side)
    first, last = share(batches * bands, 1, part, parts)
    for task in range(first, last):
        batch, i = task // bands, task % bands * side
        start = source.data + batch * step(source, 3) + i * step(source, 2)
        end = target.data + batch * step(target, 3) + i * step(target, 2)
        block = Matrix(start, step(source, 2), step(source, 1))
        copy_block(min(side, rows - i), columns, block, end, step(target, 2))


@kernel(copy_block)
def copy_matrices(board: WordArray, source: Array, target: Array) -> None:
    """Both are [batches, rows, columns], and the target's rows are dense."""
    _copy_part(board, target.shape[0] * target.shape[1] * target.shape[2] // ELEMENTS_PER_THREAD, (source, target))


@threaded
def _symmetrize_part(part: int, parts: int, source: Array, target: Array) -> None:
    order, size = target.shape[1], lanes(target.data)
    bands = ceil_div(order, size)
    first, last = share(target.shape[0] * bands, 1, part, parts)
    for task in range(first, last):
        batch, i = task // bands, task % bands * size
        x, band = source.data + batch * order * order, target.data + (batch * order + i) * order
        rows = min(size, order - i)
        copy_block(rows, order, transposed(row_major(x + i, order)), band, order)
        for j in range(0, rows * order, size):
            left = rows * order - j
            store(band + j, add(load(band + j, left), load(x + i * order + j, left)), left)


@kernel(copy_block)
def plus_transpose(board: WordArray, source: Array, target: Array) -> None:
    """Both are dense batches of square matrices."""
    _symmetrize_part(board, target.shape[0] * target.shape[1] ** 2 // ELEMENTS_PER_THREAD, (source, target))
