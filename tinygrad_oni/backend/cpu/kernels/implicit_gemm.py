"""Any convolution as a matrix product, whose left operand is gathered a cache-sized block at a time.

Images are (batch, height, width, channels). A patch lists the taps in order, each with one group's channels.
"""

from ..direct import PATCH_SPAN, PIXELS_PER_BLOCK
from .compiler import jit, kernel
from .images import (
    following,
    input_of,
    line_start,
    multiply_packed,
    outputs_inside,
    panel_at,
    pixel,
    pixel_count,
    position,
    tile_calls,
    whole_vectors,
    windows,
)
from .llvm.memory import Array, Pointer, Scratch, WordArray, Words, address, stack_words
from .llvm.simd import filled, lanes, load, store
from .llvm.tile import TILE_ROWS, TILE_VECTORS, Matrix
from .lookahead import LOOKAHEAD_WORDS, plan_fetch
from .matmul import PRODUCTS_PER_THREAD
from .product import ceil_div, copy_block, even_step, multiply, null_matrix, row_major, scratch_of, step, transposed
from .team import share, threaded


@jit
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    size, k = lanes(source), 0
    while k + size < count:
        store(target + k, load(source + k, size), size)
        k += size
    if count > 0:
        store(target + k, load(source + k, count - k), count - k)


@jit
def _clear(target: Pointer, count: int) -> None:
    for k in range(0, count, lanes(target)):
        store(target + k, filled(target, 0.0), count - k)


@jit
def _gather(
    x: Array,
    out: Array,
    shape: WordArray,
    channels: int,
    group: int,
    first: int,
    count: int,
    start: int,
    span: int,
    patches: Matrix,
) -> None:
    """Elements `start` to `start + span` of the patches of `count` output pixels."""
    down, across = windows(shape)
    height, width, line, hop = x.shape[1], x.shape[2], out.shape[2], across.stride * x.shape[3]
    # Neighbouring taps may be neighbours in memory, and then one copy takes a row of them.
    joined = across.taps if across.dilation == 1 and x.shape[3] == channels else 1
    run = joined * channels
    for piece in range(start // run, ceil_div(start + span, run)):
        tap_i, tap_j = divmod(piece * joined, across.taps)
        begin, end = max(0, start - piece * run), min(run, start + span - piece * run)
        inner, outer = outputs_inside(across, tap_j, tap_j + joined - 1, width, line)
        (n, i, left), row = position(first, out.shape[1], line), 0
        while row < count:
            right, at_i = min(line, left + count - row), input_of(down, i, tap_i)
            source = pixel(x, n, at_i, input_of(across, left, tap_j)) + group * channels
            target, present = patches.data + (row * patches.row + piece * run - start), 0 <= at_i < height
            for j in range(left, right):
                if present and inner <= j < outer:
                    _copy(source + begin, target + begin, end - begin)
                else:
                    _clear(target + begin, end - begin)
                    at_j = input_of(across, j, tap_j)
                    low, high = max(begin, -at_j * channels), min(end, (width - at_j) * channels)
                    _copy(source + low, target + low, high - low if present else 0)
                source, target = source + hop, target + patches.row
            row += right - left
            n, i, left = following(n, i, right - 1, out.shape[1], line)


@jit
def _plan_inputs(ahead: Words, x: Array, out: Array, shape: WordArray, first: int, count: int, tiles: int) -> None:
    """The input lines that the next `count` pixels will newly need."""
    down = windows(shape)[0]
    (n, i, _), (next_n, next_i, _) = (
        position(first - 1, out.shape[1], out.shape[2]),
        position(first + count - 1, out.shape[1], out.shape[2]),
    )
    start, end = (
        line_start(x, n, input_of(down, i, down.taps)),
        line_start(x, next_n, input_of(down, next_i, down.taps)),
    )
    plan_fetch(ahead, 0, start, end, tiles)


@threaded
def _pack_part(part: int, parts: int, weights: Array, packed: Array) -> None:
    groups, height, width, channels, outputs = (
        weights.shape[0],
        weights.shape[1],
        weights.shape[2],
        weights.shape[3],
        weights.shape[4],
    )
    depth = height * width * channels
    first, last = share(groups * depth, 1, part, parts)
    while first < last:
        group, k = divmod(first, depth)
        tap, channel = divmod(k, channels)
        rows = min(channels - channel, last - first)
        start = (
            group * step(weights, 5)
            + tap // width * step(weights, 4)
            + tap % width * step(weights, 3)
            + channel * step(weights, 2)
        )
        for j in range(0, outputs, TILE_VECTORS * lanes(packed.data)):
            source = Matrix(weights.data + start + j * step(weights, 1), step(weights, 2), step(weights, 1))
            panel = panel_at(packed.data + group * step(packed, 2), depth, outputs, j)
            copy_block(rows, min(panel.row, outputs - j), source, panel.data + k * panel.row, panel.row)
        first += rows


@threaded
def _correlate_part(
    part: int, parts: int, memory: Array, x: Array, packed: Array, bias: Array, out: Array, shape: WordArray
) -> None:
    down, across = windows(shape)
    groups = packed.shape[0]
    channels, outputs = x.shape[3] // groups, out.shape[3] // groups
    depth, scratch = down.taps * across.taps * channels, memory.data + part * step(memory, 2)
    span_step = even_step(depth, PATCH_SPAN, lanes(scratch))
    patches = row_major(scratch, span_step | lanes(scratch))  # an odd number of vectors spreads over the cache's sets
    sums = row_major(scratch + PIXELS_PER_BLOCK * patches.row, whole_vectors(outputs, scratch))
    (begin, end), ahead = share(pixel_count(out), TILE_ROWS, part, parts), stack_words(LOOKAHEAD_WORDS)
    for first in range(begin, end, PIXELS_PER_BLOCK):
        count = min(PIXELS_PER_BLOCK, end - first)
        tiles = groups * ceil_div(depth, span_step) * tile_calls(count, outputs, scratch)
        _plan_inputs(ahead, x, out, shape, first + count, count, tiles)
        corner = pixel(out, *position(first, out.shape[1], out.shape[2]))
        plan_fetch(ahead, 1, corner, corner + count * out.shape[3] * (step(out, 2) == out.shape[3]), tiles)
        for group in range(groups):
            addend = row_major(bias.data + group * outputs, 0) if address(bias.data) else null_matrix(scratch)
            for start in range(0, depth, span_step):
                span, weights = min(span_step, depth - start), packed.data + group * step(packed, 2)
                _gather(x, out, shape, channels, group, first, count, start, span, patches)
                multiply_packed(
                    count, outputs, start, span, depth, patches, weights, sums, sums if start else addend, ahead
                )
            n, i, j = position(first, out.shape[1], out.shape[2])
            for row in range(count):
                _copy(sums.data + row * sums.row, pixel(out, n, i, j) + group * outputs, outputs)
                n, i, j = following(n, i, j, out.shape[1], out.shape[2])


@kernel(multiply)
def correlate(
    board: WordArray, memory: Array, x: Array, weights: Array, packed: Array, bias: Array, out: Array, shape: WordArray
) -> None:
    """The weights are (groups, height, width, channels, outputs), with any strides. `out` may skip pixels."""
    size = packed.shape[0] * packed.shape[1]
    _pack_part(board, size // 16_000, (weights, packed))
    _correlate_part(
        board,
        min(memory.shape[0], size * pixel_count(out) // PRODUCTS_PER_THREAD),
        (memory, x, packed, bias, out, shape),
    )


@threaded
def _weight_part(
    part: int, parts: int, scratch: Scratch, memory: Array, x: Array, grad: Array, sums: Array, shape: WordArray
) -> None:
    splits, groups, depth, outputs = sums.shape[0], sums.shape[1], sums.shape[2], sums.shape[3]
    channels, size = x.shape[3] // groups, lanes(x.data)
    span_step = even_step(depth, PATCH_SPAN, size)
    spans, nothing = ceil_div(depth, span_step), null_matrix(x.data)
    patches = row_major(memory.data + part * step(memory, 2), span_step | size)
    (first_task, last_task), ahead = share(splits * groups * spans, 1, part, parts), stack_words(LOOKAHEAD_WORDS)
    for split in range(first_task // (groups * spans), ceil_div(last_task, groups * spans)):
        begin, end = share(pixel_count(grad), 1, split, splits)
        tasks = range(max(first_task, split * groups * spans), min(last_task, (split + 1) * groups * spans))
        for first in range(begin, end, 2 * PIXELS_PER_BLOCK):
            count, rows = (
                min(2 * PIXELS_PER_BLOCK, end - first),
                row_major(grad.data + first * grad.shape[3], grad.shape[3]),
            )
            tiles = len(tasks) * tile_calls(span_step, outputs, x.data)
            _plan_inputs(ahead, x, grad, shape, first + count, count, tiles)
            plan_fetch(ahead, 1, rows.data + count * rows.row, rows.data + 2 * count * rows.row, tiles)
            for task in tasks:
                _, group, piece = position(task, groups, spans)
                start, space = piece * span_step, scratch_of(scratch, part, x.data)
                span, upstream = min(span_step, depth - start), row_major(rows.data + group * outputs, rows.row)
                total = row_major(sums.data + ((split * groups + group) * depth + start) * outputs, outputs)
                _gather(x, grad, shape, channels, group, first, count, start, span, patches)
                addend, a = total if first > begin else nothing, transposed(patches)
                multiply(space, span, outputs, count, a, nothing, upstream, total, addend, 1.0, 1.0, False, ahead)


@kernel(multiply)
def weight_gradient(
    board: WordArray, scratch: Scratch, memory: Array, x: Array, grad: Array, sums: Array, shape: WordArray
) -> None:
    """`sums` is (splits, groups, patch, outputs), and each split covers a share of the dense `grad`'s pixels."""
    work = pixel_count(grad) * grad.shape[3] * sums.shape[2]
    _weight_part(board, min(memory.shape[0], work // PRODUCTS_PER_THREAD), (scratch, memory, x, grad, sums, shape))
