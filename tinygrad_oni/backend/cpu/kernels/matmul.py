"""Matrix products, alone or in batches, on all threads."""

from __future__ import annotations

import math

from .compiler import jit, kernel
from .llvm.memory import Array, Scratch, WordArray
from .llvm.simd import lanes
from .llvm.tile import Matrix
from .product import copy_block, corner, multiply, null_matrix, scratch_of, step, transposed
from .team import share, threaded

PRODUCTS_PER_THREAD = 200_000


@jit
def _matrix_at(array: Array, batch: int) -> Matrix:
    return Matrix(array.data + batch * step(array, 3), step(array, 2), step(array, 1))


@jit
def _extents(a: Array, out: Array) -> tuple[int, int, int, int]:
    batches = out.shape[0] if out.ndim == 3 else 1
    return batches, out.shape[out.ndim - 2], out.shape[out.ndim - 1], a.shape[a.ndim - 1]


@jit
def _my_batches(batches: int, part: int, parts: int) -> tuple[int, int, int, int]:
    """Threads take whole matrices if there are enough, and otherwise a piece of each."""
    if batches % parts == 0 or batches >= 4 * parts:
        first, last = share(batches, 1, part, parts)
        return first, last, 0, 1
    return 0, batches, part, parts


@threaded
def _matmul_part(
    part: int, parts: int, scratch: Scratch, a: Array, more_a: Array, b: Array, addend: Array, out: Array, alpha: float, beta: float
) -> None:
    batches, rows, columns, depth = _extents(a, out)
    first, last, piece, pieces = _my_batches(batches, part, parts)
    size = lanes(out.data)
    top, bottom, left, right = 0, rows, 0, columns
    # Each thread copies all of `b` that it uses, so a few rows are not worth sharing out.
    if rows >= columns or columns < 2 * size * pieces:
        top, bottom = share(rows, 1, piece, pieces)
    else:
        left, right = share(columns, size, piece, pieces)
    for batch in range(first, last):
        multiply(
            scratch_of(scratch, part, out.data),
            bottom - top,
            right - left,
            depth,
            corner(_matrix_at(a, batch), top, 0),
            corner(_matrix_at(more_a, batch), top, 0),
            corner(_matrix_at(b, batch), 0, left),
            corner(_matrix_at(out, batch), top, left),
            corner(_matrix_at(addend, batch), top, left),
            alpha,
            beta,
            False,
        )


@kernel(multiply)
def matmul(
    board: WordArray, scratch: Scratch, a: Array, more_a: Array, b: Array, addend: Array, out: Array, alpha: float, beta: float
) -> None:
    batches, rows, columns, depth = _extents(a, out)
    work = batches * max(rows, lanes(out.data)) * max(columns, lanes(out.data)) * depth
    _matmul_part(board, work // PRODUCTS_PER_THREAD, (scratch, a, more_a, b, addend, out, alpha, beta))


@jit
def _triangle_cut(order: int, size: int, piece: int, pieces: int) -> int:
    """The column at which a piece starts, if the pieces share the lower triangle's area equally."""
    if piece == pieces:
        return order
    return min(order, int(order * (1 - math.sqrt(1 - piece / pieces)) / size + 0.5) * size)


@threaded
def _symmetric_part(part: int, parts: int, scratch: Scratch, a: Array, b: Array, addend: Array, out: Array, alpha: float, beta: float, shift: float) -> None:
    batches, order, _, depth = _extents(a, out)
    first, last, piece, pieces = _my_batches(batches, part, parts)
    size = lanes(out.data)
    left, right = _triangle_cut(order, size, piece, pieces), _triangle_cut(order, size, piece + 1, pieces)
    rows, columns, memory = order - left, right - left, scratch_of(scratch, part, out.data)
    for batch in range(first, last):
        top, side = corner(_matrix_at(a, batch), left, 0), corner(_matrix_at(b, batch), 0, left)
        c, start = corner(_matrix_at(out, batch), left, left), corner(_matrix_at(addend, batch), left, left)
        multiply(memory, rows, columns, depth, top, null_matrix(memory), side, c, start, alpha, beta, True)
        for j in range(0, columns, size):
            below, beside = corner(c, j + size, j), corner(c, j, j + size)
            copy_block(min(size, columns - j), rows - j - size, transposed(below), beside.data, c.row)
        for j in range(columns):
            corner(c, j, j).data[0] += shift


@kernel(multiply)
def symmetric_matmul(board: WordArray, scratch: Scratch, a: Array, b: Array, addend: Array, out: Array, alpha: float, beta: float, shift: float) -> None:
    batches, order, _, depth = _extents(a, out)
    _symmetric_part(board, batches * order * order * depth // (2 * PRODUCTS_PER_THREAD), (scratch, a, b, addend, out, alpha, beta, shift))
