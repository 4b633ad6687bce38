"""What the kernels for channels-last images share."""

from __future__ import annotations

from ..windows import Window
from .compiler import jit
from .llvm.memory import Array, Pointer, WordArray, itemsize
from .llvm.simd import lanes
from .llvm.tile import TILE_VECTORS, Matrix
from .product import ceil_div, corner, multiply_panel, row_major


@jit
def windows(numbers: WordArray) -> tuple[Window, Window]:
    n = numbers.data
    return Window(n[0], n[1], n[2], n[3]), Window(n[4], n[5], n[6], n[7])


@jit
def taps_inside(window: Window, output: int, size: int) -> tuple[int, int, int]:
    """The input of tap 0, and the range of the taps that fall inside `size`."""
    start = output * window.stride - window.padding
    first = 0 if start >= 0 else ceil_div(-start, window.dilation)
    fits = start + (window.taps - 1) * window.dilation < size
    return start, first, window.taps if fits else ceil_div(size - start, window.dilation)


@jit
def pixel(images: Array, n: int, i: int, j: int) -> Pointer:
    strides = images.strides
    return images.data + (n * strides[0] + i * strides[1] + j * strides[2]) // itemsize(images.data)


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
    rows: int, columns: int, first: int, span: int, depth: int, a: Matrix, packed: Pointer, c: Matrix, addend: Matrix
) -> None:
    """c = a @ packed[first : first + span] + addend, where the packed matrix has `depth` rows in all."""
    width = TILE_VECTORS * lanes(packed)
    for j in range(0, columns, width):
        panel = corner(panel_at(packed, depth, columns, j), first, 0)
        multiply_panel(rows, min(width, columns - j), span, a, panel, corner(c, 0, j), corner(addend, 0, j), 1.0, 1.0)
