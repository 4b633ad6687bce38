"""One thread's matrix product, blocked for the caches around the register tile."""

from ..board import SCRATCH_BYTES
from ..buffers import CACHE_LINE
from .compiler import jit, routine
from .llvm.host import VECTOR_BYTES
from .llvm.memory import Array, Pointer, Scratch, Words, address, itemsize, pointer_at
from .llvm.simd import add, lanes, load, store, transpose_square
from .llvm.tile import TILE_ROWS, TILE_VECTORS, Matrix, tile
from .lookahead import fetch_some

MAX_DEPTH = 400
PANEL_BYTES = MAX_DEPTH * TILE_VECTORS * VECTOR_BYTES
# The rows of `a` that meet every panel of `b` should stay in the second-level cache.
BLOCK_BYTES = SCRATCH_BYTES * 3 // 8
PANELS_WORTH_TRANSPOSING = 6  # a tile uses little of each cache line that it fetches from a transposed `a`
# A copied panel of narrow vectors fits the first-level cache, which rows a power of two apart would not.
LONGEST_STREAMED_ROW = 1024 if PANEL_BYTES > 1 << 15 else 128


@jit
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@jit
def even_step(total: int, most: int, unit: int) -> int:
    """A multiple of `unit`, up to `most`, that cuts `total` into the fewest and most equal pieces."""
    return max(1, ceil_div(ceil_div(total, max(1, ceil_div(total, most))), unit)) * unit


@jit
def corner(matrix: Matrix, i: int, j: int) -> Matrix:
    """The part of `matrix` that starts at (i, j). A null matrix has no steps, so it stays null."""
    return Matrix(matrix.data + i * matrix.row + j * matrix.column, matrix.row, matrix.column)


@jit
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.data, matrix.column, matrix.row)


@jit
def row_major(data: Pointer, row: int) -> Matrix:
    return Matrix(data, row, 1 + 0 * row)  # a literal 1 would give the tuple another type


@jit
def null_matrix(like: Pointer) -> Matrix:
    zero = 0 * address(like)
    return Matrix(pointer_at(zero, like), zero, zero)


@jit
def step(array: Array, axis_from_end: int) -> int:
    """An axis's stride in elements, and 0 for one that is broadcast or missing."""
    axis = array.ndim - axis_from_end
    return array.strides[axis] // itemsize(array.data) if axis >= 0 and array.shape[axis] != 1 else 0


@jit
def scratch_of(scratch: Scratch, part: int, like: Pointer) -> Pointer:
    return pointer_at(address(scratch.data) + part * scratch.strides[0], like)


@routine()
def copy_block(rows: int, columns: int, source: Matrix, target: Pointer, target_row: int) -> None:
    size = lanes(target)
    if source.column == 1:
        for i in range(rows):
            for j in range(0, columns, size):
                store(target + i * target_row + j, load(source.data + i * source.row + j, columns - j), columns - j)
    elif source.row == 1:
        for j in range(0, columns, size):
            for i in range(0, rows, size):
                start, end = source.data + j * source.column + i, target + i * target_row + j
                if i + size <= rows and j + size <= columns:
                    transpose_square(start, source.column, end, target_row, size, size)
                else:
                    transpose_square(start, source.column, end, target_row, min(size, columns - j), min(size, rows - i))
    else:
        for i in range(rows):
            for j in range(columns):
                target[i * target_row + j] = source.data[i * source.row + j * source.column]


@routine()
def multiply_panel(
    rows: int,
    width: int,
    depth: int,
    a: Matrix,
    b: Matrix,
    c: Matrix,
    addend: Matrix,
    alpha: float,
    beta: float,
    ahead: Words,
) -> None:
    """`tile` for any number of rows. `ahead` is null, or a plan from `lookahead`."""
    i = 0
    while i < rows:
        left = rows - i
        # A tile of one or two rows cannot keep the multipliers busy, so the last two share evenly.
        height = TILE_ROWS if left >= 2 * TILE_ROWS else left if left <= TILE_ROWS else (left + 1) // 2
        if address(ahead):
            fetch_some(ahead)
        tile(height, width, depth, corner(a, i, 0), b, corner(c, i, 0), corner(addend, i, 0), alpha, beta)
        i += height


@jit
def _add_block(rows: int, columns: int, source: Matrix, target: Matrix) -> None:
    for i in range(rows):
        for j in range(0, columns, lanes(target.data)):
            place, left = target.data + i * target.row + j, columns - j
            store(place, add(load(place, left), load(source.data + i * source.row + j, left)), left)


@jit
def streams_well(b: Matrix, width: int, rows: int) -> bool:
    """Whether the tile can read this panel where it lies, and would gain nothing from a copy."""
    if b.column != 1 or width % lanes(b.data):
        return False
    row_bytes = abs(b.row) * itemsize(b.data)
    aligned = (address(b.data) | row_bytes) % VECTOR_BYTES == 0
    return rows <= 3 * TILE_ROWS or (
        aligned and (row_bytes <= LONGEST_STREAMED_ROW or row_bytes % (2 * CACHE_LINE) == CACHE_LINE)
    )


@routine(copy_block, multiply_panel)
def multiply(
    scratch: Pointer,
    rows: int,
    columns: int,
    depth: int,
    a: Matrix,
    more_a: Matrix,
    b: Matrix,
    c: Matrix,
    addend: Matrix,
    alpha: float,
    beta: float,
    lower: bool,
    ahead: Words,
) -> None:
    """c = alpha (a + more_a) @ b + beta addend. With `lower`, blocks wholly above the diagonal are skipped.

    `more_a` and the addend may be null. If `more_a` is given, the rows of `a` are dense.
    """
    size, element = lanes(scratch), itemsize(scratch)
    depth_step = even_step(depth, MAX_DEPTH, size)
    row_step = even_step(rows, BLOCK_BYTES // element // depth_step // size * size, size)
    width_step = even_step(columns, TILE_VECTORS * size, size)
    for k in range(0, depth, depth_step):
        span = min(depth_step, depth - k)
        for first in range(0, rows, row_step):
            last, block = min(first + row_step, rows), corner(a, first, k)
            copy = scratch + PANEL_BYTES // element
            if address(more_a.data):
                copy_block(last - first, span, corner(more_a, first, k), copy, depth_step)
                _add_block(last - first, span, block, row_major(copy, depth_step))
                block = row_major(copy, depth_step)
            elif a.column != 1 and columns >= PANELS_WORTH_TRANSPOSING * width_step:
                copy_block(last - first, span, block, copy, depth_step)
                block = row_major(copy, depth_step)
            elif abs(a.column) * element >= 2048 and columns > 2 * width_step:
                # Long strides land in few cache sets and many pages. An odd number of lines does neither.
                pitch = (row_step // size | 1) * size
                copy_block(span, last - first, transposed(block), copy, pitch)
                block = transposed(row_major(copy, pitch))
            for j in range(0, min(columns, last) if lower else columns, width_step):
                width, panel = min(width_step, columns - j), corner(b, k, j)
                if not streams_well(panel, width, last - first):
                    copy_block(span, width, panel, scratch, width_step)
                    panel = row_major(scratch, width_step)
                i = max(first, j) if lower else first
                while i < last:
                    on_diagonal = lower and i + size < j + width
                    height, reach = (min(size, last - i), i + size - j) if on_diagonal else (last - i, width)
                    target = corner(c, i, j)
                    start, weight = (target, 1.0) if k else (corner(addend, i, j), beta)
                    multiply_panel(
                        height, reach, span, corner(block, i - first, 0), panel, target, start, alpha, weight, ahead
                    )
                    i += height
