"""Reductions over the middle axis of dense [outer, length, inner] memory."""

import math

from ...types import DOT, LARGEST, SMALLEST
from ..reductions import RUN_PER_CHUNK
from .compiler import jit, kernel
from .elementwise import gather
from .llvm.memory import Array, Pointer, WordArray, address, pointer_at, stack_words
from .llvm.simd import Vector, across_lanes, add, filled, lanes, lanewise, load, load_padded, store
from .product import ceil_div
from .team import share, threaded

ELEMENTS_PER_THREAD = 16_000

add_product = lanewise(lambda xp, total, a, b: total + a * b)
larger = lanewise(lambda xp, a, b: xp.maximum(a, b))
smaller = lanewise(lambda xp, a, b: xp.minimum(a, b))
lane_sum = across_lanes(lambda xp, a, b: a + b)
lane_max = across_lanes(lambda xp, a, b: xp.maximum(a, b))
lane_min = across_lanes(lambda xp, a, b: xp.minimum(a, b))


@jit
def _neutral(kind: int) -> float:
    return -math.inf if kind == LARGEST else math.inf if kind == SMALLEST else 0.0


@jit
def _merge(kind: int, a: Vector, b: Vector) -> Vector:
    return add(a, b) if kind <= DOT else smaller(a, b) if kind == SMALLEST else larger(a, b)


@jit
def _absorb(kind: int, total: Vector, x: Pointer, y: Pointer, offset: int, count: int) -> Vector:
    values = load_padded(x + offset, count, _neutral(kind))
    if kind == DOT:
        return add_product(total, values, load(y + offset, count))
    return _merge(kind, total, values)


@jit
def _four_strips(kind: int, x: Pointer, y: Pointer, rows: int, pitch: int) -> tuple[Vector, ...]:
    """Reduce four vectors of columns down the rows: independent sums keep the adders busy."""
    size = lanes(x)
    a = b = c = d = filled(x, _neutral(kind))
    for row in range(rows):
        at = row * pitch
        a, b = _absorb(kind, a, x, y, at, size), _absorb(kind, b, x, y, at + size, size)
        c, d = _absorb(kind, c, x, y, at + 2 * size, size), _absorb(kind, d, x, y, at + 3 * size, size)
    return a, b, c, d


@jit
def _reduce_run(kind: int, x: Pointer, y: Pointer, length: int) -> float:
    size = lanes(x)
    rows = length // (4 * size)
    a, b, c, d = _four_strips(kind, x, y, rows, 4 * size)
    total = _merge(kind, _merge(kind, a, b), _merge(kind, c, d))
    for at in range(rows * 4 * size, length, size):
        total = _absorb(kind, total, x, y, at, length - at)
    return lane_sum(total) if kind <= DOT else lane_min(total) if kind == SMALLEST else lane_max(total)


@jit
def _reduce_columns(kind: int, x: Pointer, y: Pointer, out: Pointer, rows: int, pitch: int, width: int) -> None:
    size = lanes(x)
    whole = width - width % (4 * size)
    for j in range(0, whole, 4 * size):
        for strip, total in enumerate(_four_strips(kind, x + j, y + j, rows, pitch)):
            store(out + j + strip * size, total, size)
    for j in range(whole, width, size):
        total = filled(x, _neutral(kind))
        for row in range(rows):
            total = _absorb(kind, total, x, y, row * pitch + j, width - j)
        store(out + j, total, width - j)


@threaded
def _reduce_part(
    part: int,
    parts: int,
    kind: int,
    x: Pointer,
    y: Pointer,
    out: Pointer,
    outer: int,
    length: int,
    inner: int,
    chunk: int,
    step: int,
) -> None:
    buffer = pointer_at(address(stack_words(RUN_PER_CHUNK)), x)
    chunks = ceil_div(length, chunk)
    first, last, left, right = 0, outer * chunks, 0, inner
    if inner == 1 or last % parts == 0 or last >= 4 * parts:
        first, last = share(last, 1, part, parts)
    else:
        left, right = share(inner, lanes(x), part, parts)
    group, piece = divmod(first, chunks)
    for task in range(first, last):
        rows, at = min(chunk, length - piece * chunk), (group * length + piece * chunk) * inner + left
        if step != 1:
            gather(x + at * step, step, buffer, rows)
            out[task] = _reduce_run(kind, buffer, buffer, rows)
        elif inner == 1:
            out[task] = _reduce_run(kind, x + at, y + at, rows)
        else:
            _reduce_columns(kind, x + at, y + at, out + task * inner + left, rows, inner, right - left)
        group, piece = (group + 1, 0) if piece + 1 == chunks else (group, piece + 1)


@kernel()
def reduce_chunks(
    board: WordArray,
    kind: int,
    x: Array,
    y: Array,
    out: Array,
    outer: int,
    length: int,
    inner: int,
    chunk: int,
    step: int,
) -> None:
    """Reduce each `chunk` steps of the middle axis to one, giving [outer, chunks, inner]. Only DOT reads `y`.

    If `inner` is 1 and there is no `y`, the elements may lie `step` apart.
    """
    job = kind, x.data, y.data, out.data, outer, length, inner, chunk, step
    _reduce_part(board, outer * length * inner // ELEMENTS_PER_THREAD, job)
