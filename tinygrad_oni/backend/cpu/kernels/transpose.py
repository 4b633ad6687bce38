"""Copies between memory layouts, a register's square at a time."""

from .compiler import kernel
from .llvm.memory import Array, WordArray
from .llvm.simd import lanes
from .llvm.tile import Matrix
from .product import ceil_div, copy_block, step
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
