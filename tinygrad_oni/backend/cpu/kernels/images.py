"""What the kernels for channels-last images share."""

from ...shapes import Window
from .compiler import jit
from .llvm.memory import Array, Pointer, WordArray, Words, itemsize
from .llvm.simd import lanes
from .llvm.tile import TILE_ROWS, TILE_VECTORS, Matrix
from .product import ceil_div, corner, multiply_panel, row_major


@jit
def windows(numbers: WordArray) -> tuple[Window, Window]:
    n = numbers.data
    return Window(n[0], n[1], n[2], n[3]), Window(n[4], n[5], n[6], n[7])


@jit
def input_of(window: Window, output: int, tap: int) -> int:
    return output * window.stride - window.padding + tap * window.dilation


@jit
def outputs_inside(window: Window, first_tap: int, last_tap: int, size: int, outputs: int) -> tuple[int, int]:
    """The range of the outputs for which these two taps both fall inside `size`."""
    first = max(0, ceil_div(-input_of(window, 0, first_tap), window.stride))
    return first, max(first, min(outputs, ceil_div(size - input_of(window, 0, last_tap), window.stride)))


@jit
def pixel(images: Array, n: int, i: int, j: int) -> Pointer:
    strides = images.strides
    return images.data + (n * strides[0] + i * strides[1] + j * strides[2]) // itemsize(images.data)


@jit
def line_start(images: Array, n: int, i: int) -> Pointer:
    """Where a line starts, or the nearest line that exists."""
    return pixel(images, min(n, images.shape[0] - 1), max(0, min(i, images.shape[1])), 0)


@jit
def tile_calls(rows: int, columns: int, like: Pointer) -> int:
    return ceil_div(rows, TILE_ROWS) * ceil_div(columns, TILE_VECTORS * lanes(like))


@jit
def position(index: int, height: int, width: int) -> tuple[int, int, int]:
    return index // (height * width), index // width % height, index % width


@jit
def following(n: int, i: int, j: int, height: int, width: int) -> tuple[int, int, int]:
    if j + 1 < width:
        return n, i, j + 1
    return (n, i + 1, 0 * j) if i + 1 < height else (n + 1, 0 * i, 0 * j)


@jit
def pixel_count(images: Array) -> int:
    return images.shape[0] * images.shape[1] * images.shape[2]


@jit
def whole_vectors(count: int, like: Pointer) -> int:
    return ceil_div(count, lanes(like)) * lanes(like)


@jit
def panel_at(packed: Pointer, depth: int, columns: int, column: int) -> Matrix:
    """A packed matrix keeps each panel of columns together, in whole vectors. This is the view from one column."""
    width = TILE_VECTORS * lanes(packed)
    start = column - column % width
    return row_major(packed + start * depth + (column - start), min(width, whole_vectors(columns - start, packed)))


@jit
def multiply_packed(
    rows: int,
    columns: int,
    first: int,
    span: int,
    depth: int,
    a: Matrix,
    packed: Pointer,
    c: Matrix,
    addend: Matrix,
    ahead: Words,
) -> None:
    """c = a @ packed[first : first + span] + addend, where the packed matrix has `depth` rows in all."""
    width = TILE_VECTORS * lanes(packed)
    for j in range(0, columns, width):
        panel = corner(panel_at(packed, depth, columns, j), first, 0)
        multiply_panel(
            rows, min(width, columns - j), span, a, panel, corner(c, 0, j), corner(addend, 0, j), 1.0, 1.0, ahead
        )
