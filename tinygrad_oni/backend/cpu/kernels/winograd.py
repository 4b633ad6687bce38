"""3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

A 4x4 tile of outputs is A^T [(G w G^T) * (B^T x B)] A, for the 6x6 inputs x around it (Lavin and Gray,
arXiv:1509.09308). Summed over channels, each of the 36 elementwise products is a matrix product.
A thread takes a block of tiles through all stages while they are in cache. It skips those whose
pixels are too uneven, and marks them for the caller to compute directly.
"""

import math
from typing import Any

import numpy as np

from .compiler import jit, kernel
from .evenness import add_overlaps, measure_inputs, measure_upstream, quarters_are_even, windows_are_even
from .images import following, line_start, multiply_packed, panel_at, pixel, position, tile_calls, whole_vectors
from .llvm.memory import Array, Pointer, WordArray, Words, address, itemsize, pointer_at, stack_words
from .llvm.simd import add, filled, lanes, store
from .llvm.table_map import table_map
from .llvm.tile import TILE_VECTORS, Matrix
from .lookahead import LOOKAHEAD_WORDS, plan_fetch
from .product import ceil_div, corner, multiply_panel, null_matrix, row_major, step, transposed
from .reduce import lane_sum
from .team import share, threaded

B_T = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
A_T = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
PLANES = 36
BIAS_PLANE = 7  # (1, 1): that column of A^T is all ones, so it adds to every output alike


def _sandwich(matrix: Any) -> Any:
    """The transform x -> matrix x matrix^T, on a square of vectors."""
    side = matrix.shape[1]

    def times(vectors: list[Any]) -> list[Any]:
        rows = [
            sorted([(float(c), v) for c, v in zip(row, vectors) if c], key=lambda term: term[0] != 1) for row in matrix
        ]
        return [sum([c * v for c, v in row[1:]], row[0][0] * row[0][1]) for row in rows]

    def formula(values: list[Any]) -> list[Any]:
        columns = [times(values[j::side]) for j in range(side)]
        return [value for row in zip(*columns) for value in times(list(row))]

    return table_map(formula, side * side)


_transform_input, _transform_filter, _transform_output = _sandwich(B_T), _sandwich(G), _sandwich(A_T)
_transform_upstream, _transform_filter_gradient = _sandwich(A_T.T), _sandwich(G.T)


@jit
def _list_planes(table: Words, first: Pointer, apart: int) -> None:
    for plane in range(PLANES):
        table[plane] = address(first + plane * apart)


@jit
def _list_pixels(table: Words, images: Array, n: int, top: int, left: int, side: int, outside: Pointer) -> None:
    for i in range(side):
        for j in range(side):
            inside = 0 <= top + i < images.shape[1] and 0 <= left + j < images.shape[2]
            table[i * side + j] = address(pixel(images, n, top + i, left + j) if inside else outside)


@jit
def _tile_grid(out: Array) -> tuple[int, int, int]:
    down, across = ceil_div(out.shape[1], 4), ceil_div(out.shape[2], 4)
    return out.shape[0] * down * across, down, across


@jit
def _workspace(
    memory: Array, part: int, block: int, channels: int, outputs: int
) -> tuple[Pointer, Pointer, Matrix, int, Matrix, int]:
    """A pixel of zeros, one to throw writes away in, and two sets of planes, each with the distance between them."""
    zeros = memory.data + part * step(memory, 2)
    size, left, right = lanes(zeros), whole_vectors(channels, zeros), whole_vectors(outputs, zeros)
    for k in range(0, max(left, right), size):
        store(zeros + k, filled(zeros, 0.0), size)
    waste = zeros + max(left, right)
    # Odd numbers of vectors keep the rows, and the planes, out of each other's cache sets.
    inputs = row_major(waste + right, left | size)
    inputs_apart, products_apart = block * inputs.row | size, block * right | size
    return zeros, waste, inputs, inputs_apart, row_major(inputs.data + PLANES * inputs_apart, right), products_apart


@jit
def _transform_tile(pixels: Words, channels: int, planes: Words, offset: int, like: Pointer) -> None:
    for c in range(0, channels, lanes(like)):
        _transform_input(like, pixels, c, channels - c, planes, offset + c, lanes(like))


@jit
def _inside(out: Array, i: int, j: int) -> tuple[int, int]:
    """How many of a tile's rows and columns the image has."""
    return min(4, out.shape[1] - 4 * i), min(4, out.shape[2] - 4 * j)


@jit
def _plan_lines(
    ahead: Words, stretch: int, images: Array, out: Array, first: int, count: int, offset: int, calls: int
) -> None:
    """The part of `images` that matches `count` tiles of `out`, moved down by `offset` lines."""
    _, down, across = _tile_grid(out)
    (n, i, _), (last_n, last_i, _) = (
        position(first + across - 1, down, across),
        position(first + count + across - 1, down, across),
    )
    plan_fetch(
        ahead,
        stretch,
        line_start(images, n, 4 * i + offset * (i > 0)),
        line_start(images, last_n, 4 * last_i + offset * (last_i > 0)),
        calls,
    )


@jit
def _list_taps(table: Words, weights: Array) -> None:
    for tap in range(9):
        table[tap] = address(pixel(weights, tap // 3, tap % 3, 0))


@threaded
def _filter_part(part: int, parts: int, weights: Array, filters: Array) -> None:
    channels, outputs, like = weights.shape[2], weights.shape[3], filters.data
    taps, planes = stack_words(9), stack_words(PLANES)
    _list_taps(taps, weights)
    _list_planes(planes, like, step(filters, 2))
    first, last = share(channels, 1, part, parts)
    for start in range(0, outputs, TILE_VECTORS * lanes(like)):
        panel = panel_at(like, channels, outputs, start)
        offset = (address(panel.data) - address(like)) // itemsize(like)
        for c in range(first, last):
            for j in range(0, panel.row, lanes(like)):
                source = c * step(weights, 2) + start + j
                _transform_filter(
                    like, taps, source, outputs - start - j, planes, offset + c * panel.row + j, lanes(like)
                )


@threaded
def _correlate_part(
    part: int,
    parts: int,
    memory: Array,
    x: Array,
    filters: Array,
    importance: Array,
    bias: Array,
    out: Array,
    skipped: WordArray,
    top: int,
    left: int,
    block: int,
    trouble: Words,
) -> None:
    channels, outputs, (tiles, down, across) = x.shape[3], out.shape[3], _tile_grid(out)
    zeros, waste, inputs, inputs_apart, products, products_apart = _workspace(memory, part, block, channels, outputs)
    pixels, input_planes, planes = stack_words(PLANES), stack_words(PLANES), stack_words(PLANES)
    sizes, total = pointer_at(address(stack_words(PLANES)), zeros), filled(zeros, 0.0)
    _list_planes(input_planes, inputs.data, inputs_apart)
    _list_planes(planes, products.data, products_apart)
    (begin, end), ahead = share(tiles, 1, part, parts), stack_words(LOOKAHEAD_WORDS)
    for first in range(begin, end, block):
        count, kept, (n, i, j) = min(block, end - first), 0, position(first, down, across)
        for tile in range(first, first + count):
            _list_pixels(pixels, x, n, 4 * i - top, 4 * j - left, 6, zeros)
            largest = measure_inputs(pixels, channels, importance.data, sizes, j > 0 and tile > begin)
            height, width = _inside(out, i, j)
            skipped.data[tile] = not windows_are_even(sizes, largest, height, width)
            if not skipped.data[tile]:
                _transform_tile(pixels, channels, input_planes, kept * inputs.row, zeros)
                kept += 1
            n, i, j = following(n, i, j, down, across)
        calls = PLANES * tile_calls(count, outputs, zeros)
        _plan_lines(ahead, 0, x, out, first + count, count, 2 - top, calls)
        _plan_lines(ahead, 1, out, out, first, count, 0, calls)
        for plane in range(PLANES):
            a, c = corner(inputs, 0, plane * inputs_apart), corner(products, 0, plane * products_apart)
            addend = row_major(bias.data, 0) if plane == BIAS_PLANE and address(bias.data) else null_matrix(zeros)
            multiply_packed(
                kept, outputs, 0, channels, channels, a, filters.data + plane * step(filters, 2), c, addend, ahead
            )
        start, (n, i, j) = 0, position(first, down, across)
        for tile in range(first, first + count):
            if not skipped.data[tile]:
                _list_pixels(pixels, out, n, 4 * i, 4 * j, 4, waste)
                for o in range(0, outputs, lanes(zeros)):
                    total = add(total, _transform_output(zeros, planes, start + o, outputs - o, pixels, o, outputs - o))
                start += products.row
            n, i, j = following(n, i, j, down, across)
    if not math.isfinite(lane_sum(total)):
        trouble[0] = 1


@kernel(multiply_panel)
def correlate(
    board: WordArray,
    memory: Array,
    x: Array,
    weights: Array,
    filters: Array,
    importance: Array,
    bias: Array,
    out: Array,
    skipped: WordArray,
    top: int,
    left: int,
    block: int,
) -> bool:
    """The weights are (3, 3, channels, outputs), dense in the last. Says whether all that it wrote is finite."""
    trouble = stack_words(1)
    trouble[0] = 0
    _filter_part(board, filters.shape[1] // 500, (weights, filters))
    job = memory, x, filters, importance, bias, out, skipped, top, left, block, trouble
    _correlate_part(board, min(memory.shape[0], _tile_grid(out)[0]), job)
    return not trouble[0]


@threaded
def _weight_part(
    part: int,
    parts: int,
    memory: Array,
    x: Array,
    grad: Array,
    filters: Array,
    sums: Array,
    overlaps: Array,
    skipped: WordArray,
    top: int,
    left: int,
    block: int,
) -> None:
    channels, outputs, (tiles, down, across) = x.shape[3], grad.shape[3], _tile_grid(grad)
    zeros, _, inputs, inputs_apart, upstream, upstream_apart = _workspace(memory, part, block, channels, outputs)
    pixels, grad_pixels, size = stack_words(PLANES), stack_words(16), lanes(zeros)
    input_planes, planes = stack_words(PLANES), stack_words(PLANES)
    sizes, grad_sizes = pointer_at(address(stack_words(PLANES)), zeros), pointer_at(address(stack_words(16)), zeros)
    mine, apart = filters.data + part * step(filters, 3), step(filters, 2)
    totals, unweighted = overlaps.data + part * step(overlaps, 2), null_matrix(zeros).data
    _list_planes(input_planes, inputs.data, inputs_apart)
    _list_planes(planes, upstream.data, upstream_apart)
    (begin, end), ahead = share(tiles, 1, part, parts), stack_words(LOOKAHEAD_WORDS)
    for first in range(begin, end, block):
        count, kept, (n, i, j) = min(block, end - first), 0, position(first, down, across)
        for tile in range(first, first + count):
            _list_pixels(pixels, x, n, 4 * i - top, 4 * j - left, 6, zeros)
            _list_pixels(grad_pixels, grad, n, 4 * i, 4 * j, 4, zeros)
            largest = measure_inputs(pixels, channels, unweighted, sizes, j > 0 and tile > begin)
            steepest, (height, width) = measure_upstream(grad_pixels, outputs, grad_sizes), _inside(grad, i, j)
            even = windows_are_even(sizes, largest, height, width)
            even &= quarters_are_even(grad_sizes, steepest, height, width)
            skipped.data[tile] = not (even or largest == 0 or steepest == 0)
            if not skipped.data[tile]:
                add_overlaps(sizes, grad_sizes, totals)
                totals[9] += largest * steepest
                _transform_tile(pixels, channels, input_planes, kept * inputs.row, zeros)
                for o in range(0, outputs, size):
                    _transform_upstream(zeros, grad_pixels, o, outputs - o, planes, kept * upstream.row + o, size)
                kept += 1
            n, i, j = following(n, i, j, down, across)
        calls = PLANES * tile_calls(channels, outputs, zeros)
        _plan_lines(ahead, 0, x, grad, first + count, count, 2 - top, calls)
        _plan_lines(ahead, 1, grad, grad, first + count, count, 0, calls)
        for plane in range(PLANES):
            a = transposed(corner(inputs, 0, plane * inputs_apart))
            for o in range(0, outputs, TILE_VECTORS * size):
                b, c = (
                    corner(upstream, 0, plane * upstream_apart + o),
                    panel_at(mine + plane * apart, channels, outputs, o),
                )
                multiply_panel(
                    channels, c.row, kept, a, b, c, c if first > begin else null_matrix(zeros), 1.0, 1.0, ahead
                )
    _list_planes(planes, mine, apart)
    for tap in range(9):
        pixels[tap] = address(sums.data + (part * channels * 9 + tap) * outputs)
    for o in range(0, outputs, size):
        panel = panel_at(mine, channels, outputs, o)
        offset = (address(panel.data) - address(mine)) // itemsize(mine)
        for c in range(channels):
            _transform_filter_gradient(
                zeros, planes, offset + c * panel.row, size, pixels, 9 * c * outputs + o, outputs - o
            )


@kernel(multiply_panel)
def weight_gradient(
    board: WordArray,
    memory: Array,
    x: Array,
    grad: Array,
    filters: Array,
    sums: Array,
    overlaps: Array,
    skipped: WordArray,
    top: int,
    left: int,
    block: int,
) -> None:
    """`sums` is (threads, channels, 3, 3, outputs). There are no more of those threads than tiles.

    To its row of `overlaps`, each adds the sizes of the nine taps' gradients, and then that of the rounding error.
    """
    _weight_part(board, sums.shape[0], (memory, x, grad, filters, sums, overlaps, skipped, top, left, block))
