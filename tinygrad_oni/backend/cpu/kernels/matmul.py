"""Matrix products, alone or in batches, on all threads."""

import math

from ...types import PLUS_TRANSPOSE, SYMMETRIC
from .compiler import jit, kernel
from .llvm.memory import Array, Pointer, Scratch, WordArray, address, no_words
from .llvm.simd import filled, lanes, load
from .llvm.tile import TILE_ROWS, Matrix
from .product import copy_block, corner, multiply, null_matrix, scratch_of, step, streams_well, transposed
from .reduce import add_product, lane_sum
from .team import share, threaded

PRODUCTS_PER_THREAD = 200_000
MOST_ROWS_BY_DOTS = 2


@jit
def _matrix_at(array: Array, batch: int) -> Matrix:
    outer, inner = divmod(batch, array.shape[1] if array.ndim == 4 else 1)
    return Matrix(array.data + outer * step(array, 4) + inner * step(array, 3), step(array, 2), step(array, 1))


@jit
def _extents(a: Array, out: Array) -> tuple[int, int, int, int]:
    batches = out.shape[0] * out.shape[1] if out.ndim == 4 else 1
    return batches, out.shape[out.ndim - 2], out.shape[out.ndim - 1], a.shape[a.ndim - 1]


@jit
def _my_batches(batches: int, part: int, parts: int) -> tuple[int, int, int, int]:
    """Threads take whole matrices if there are enough, and otherwise a piece of each."""
    if batches % parts == 0 or batches >= 4 * parts:
        first, last = share(batches, 1, part, parts)
        return first, last, 0, 1
    return 0, batches, part, parts


@jit
def row_times_columns(
    columns: int, depth: int, a: Pointer, b: Matrix, c: Pointer, addend: Pointer, alpha: float, beta: float
) -> None:
    """One dense row against dense columns, four at a time. The tile would first have to transpose them all."""
    size, last = lanes(a), columns - 1
    for j in range(0, columns, 4):
        p, q = b.data + j * b.column, b.data + min(j + 1, last) * b.column
        r, s = b.data + min(j + 2, last) * b.column, b.data + min(j + 3, last) * b.column
        w = x = y = z = filled(a, 0.0)
        for k in range(0, depth, size):
            row, left = load(a + k, depth - k), depth - k
            w, x = add_product(w, row, load(p + k, left)), add_product(x, row, load(q + k, left))
            y, z = add_product(y, row, load(r + k, left)), add_product(z, row, load(s + k, left))
        for i, total in enumerate((w, x, y, z)):
            if j + i < columns:
                c[j + i] = alpha * lane_sum(total) + (beta * addend[j + i] if address(addend) else 0.0)


@threaded
def _matmul_part(
    part: int,
    parts: int,
    scratch: Scratch,
    a: Array,
    b: Array,
    addend: Array,
    out: Array,
    alpha: float,
    beta: float,
    plus_transpose: bool,
) -> None:
    batches, rows, columns, depth = _extents(a, out)
    first, last, piece, pieces = _my_batches(batches, part, parts)
    size = lanes(out.data)
    top, bottom, left, right = 0, rows, 0, columns
    # Whichever operand is not cut is read, and perhaps transposed, by every thread.
    a_cost, b_cost = rows * (4 if plus_transpose else 1), columns * (1 if step(b, 1) == 1 else 3)
    in_place = rows >= 2 * TILE_ROWS * pieces and streams_well(_matrix_at(b, 0), size, rows * size)
    shallow = 2 * depth <= rows  # such as a weight's gradient, whose rows the same threads will read next
    if in_place or shallow or a_cost >= b_cost or columns < 2 * size * pieces:
        top, bottom = share(rows, 1, piece, pieces)
    else:
        left, right = share(columns, size, piece, pieces)
    by_dots = rows <= MOST_ROWS_BY_DOTS and step(a, 1) == step(b, 2) == 1 and not plus_transpose
    for batch in range(first, last):
        if by_dots:
            for i in range(top, bottom):
                row, side = corner(_matrix_at(a, batch), i, 0).data, corner(_matrix_at(b, batch), 0, left)
                c, start = corner(_matrix_at(out, batch), i, left), corner(_matrix_at(addend, batch), i, left)
                row_times_columns(right - left, depth, row, side, c.data, start.data, alpha, beta)
            continue
        multiply(
            scratch_of(scratch, part, out.data),
            bottom - top,
            right - left,
            depth,
            corner(_matrix_at(a, batch), top, 0),
            corner(transposed(_matrix_at(a, batch)), top, 0) if plus_transpose else null_matrix(out.data),
            corner(_matrix_at(b, batch), 0, left),
            corner(_matrix_at(out, batch), top, left),
            corner(_matrix_at(addend, batch), top, left),
            alpha,
            beta,
            False,
            no_words(),
        )


@jit
def _triangle_cut(order: int, size: int, piece: int, pieces: int) -> int:
    """The column at which a piece starts, if the pieces share the lower triangle's area equally."""
    if piece == pieces:
        return order
    return min(order, int(order * (1 - math.sqrt(1 - piece / pieces)) / size + 0.5) * size)


@threaded
def _symmetric_part(
    part: int,
    parts: int,
    scratch: Scratch,
    a: Array,
    b: Array,
    addend: Array,
    out: Array,
    alpha: float,
    beta: float,
    shift: float,
) -> None:
    batches, order, _, depth = _extents(a, out)
    first, last, piece, pieces = _my_batches(batches, part, parts)
    size = lanes(out.data)
    left, right = _triangle_cut(order, size, piece, pieces), _triangle_cut(order, size, piece + 1, pieces)
    rows, columns, memory = order - left, right - left, scratch_of(scratch, part, out.data)
    for batch in range(first, last):
        top, side = corner(_matrix_at(a, batch), left, 0), corner(_matrix_at(b, batch), 0, left)
        c, start = corner(_matrix_at(out, batch), left, left), corner(_matrix_at(addend, batch), left, left)
        multiply(memory, rows, columns, depth, top, null_matrix(memory), side, c, start, alpha, beta, True, no_words())
        for j in range(0, columns, size):
            below, beside = corner(c, j + size, j), corner(c, j, j + size)
            copy_block(min(size, columns - j), rows - j - size, transposed(below), beside.data, c.row)
        for j in range(columns):
            corner(c, j, j).data[0] += shift


@jit
def _spans(array: Array, out: Array, rows: int, columns: int) -> bool:
    """Whether `array` holds such matrices: one, or one for each of `out`'s."""
    stacked = array.ndim == out.ndim == 4 and array.shape[0] == out.shape[0] and array.shape[1] == out.shape[1]
    if array.ndim != 2 and not stacked:
        return False
    return array.shape[array.ndim - 2] == rows and array.shape[array.ndim - 1] == columns


@jit
def _fits(a: Array, b: Array, addend: Array, out: Array, form: int) -> bool:
    if a.ndim < 2 or out.ndim not in (2, 4):
        return False
    _, rows, columns, depth = _extents(a, out)
    if not (depth and _spans(a, out, rows, depth) and _spans(b, out, depth, columns)):
        return False
    if form == PLUS_TRANSPOSE and (rows != depth or (depth > 1 and step(a, 1) != 1)):
        return False
    if form == SYMMETRIC and rows != columns:
        return False
    if not address(addend.data):
        return True
    whole_rows = addend.shape[0] == columns if addend.ndim == 1 else _spans(addend, out, rows, columns)
    return whole_rows and (columns == 1 or step(addend, 1) == 1)


@kernel(multiply)
def matmul(
    board: WordArray,
    scratch: Scratch,
    a: Array,
    b: Array,
    addend: Array,
    out: Array,
    alpha: float,
    beta: float,
    form: int,
    shift: float,
) -> bool:
    """Fill the dense `out`. Does nothing, and says so, unless the operands fit it as they are."""
    if not _fits(a, b, addend, out, form):
        return False
    batches, rows, columns, depth = _extents(a, out)
    parts = batches * max(rows, lanes(out.data)) * max(columns, lanes(out.data)) * depth // PRODUCTS_PER_THREAD
    if form == SYMMETRIC:
        _symmetric_part(board, parts // 2, (scratch, a, b, addend, out, alpha, beta, shift))
    else:
        _matmul_part(board, parts, (scratch, a, b, addend, out, alpha, beta, form == PLUS_TRANSPOSE))
    return True
