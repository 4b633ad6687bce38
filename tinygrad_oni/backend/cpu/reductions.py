"""Sums, dot products and extremes over any axes, and softmax."""

import functools
import math

import numpy as np

from ..types import Array, Shape
from .buffers import empty, inverse_order, memory_order
from .copies import row_major, row_major_copy
from .elementwise import apply
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

SUM, DOT, LARGEST, SMALLEST = range(4)
_UFUNCS: dict[int, np.ufunc] = {SUM: np.add, LARGEST: np.maximum, SMALLEST: np.minimum}

SMALLEST_COMPILED = 256
# Partial sums of fixed length keep the rounding error logarithmic, and the same for any thread count.
ROWS_PER_CHUNK = 128
RUN_PER_CHUNK = 8192

_reduce_chunks = Kernels("reduce", "reduce_chunks")
_running_sum = Kernels("rows", "running_sum")
_softmax = Kernels("softmax", "softmax")

_Stage = tuple[int, int, int, int, Shape]  # outer, length, inner, chunk and the shape that results


@functools.lru_cache(maxsize=1024)
def _plan(shape: Shape, strides: Shape, itemsize: int, axes: Shape) -> tuple[list[_Stage], list[int] | None] | None:
    """The kernel calls that reduce a dense array, and the transposition that restores its axes."""
    order = memory_order(strides)
    sizes = [shape[axis] for axis in order]
    if any(size != 1 and strides[order[i]] != math.prod(sizes[i + 1 :]) * itemsize for i, size in enumerate(sizes)):
        return None
    stages: list[_Stage] = []
    end = len(sizes)
    while end:
        start = end
        while start and (order[start - 1] in axes or sizes[start - 1] == 1):
            start -= 1
        outer, length, inner = math.prod(sizes[:start]), math.prod(sizes[start:end]), math.prod(sizes[end:])
        sizes[start:end] = [1] * (end - start)
        while length > 1:
            chunk = RUN_PER_CHUNK if inner == 1 else ROWS_PER_CHUNK
            chunks = -(-length // chunk)
            stages.append((outer, length, inner, chunk, tuple(sizes) if chunks == 1 else (outer, chunks, inner)))
            length = chunks
        end = max(0, start - 1)
    return (stages, None if order == sorted(order) else inverse_order(order)) if stages else None


def reduce(kind: int, x: Array, axes: Shape, y: Array | None = None) -> Array:
    """Reduce over `axes`, keeping them with length 1. DOT sums `x * y`, for `y` of the same shape and dtype."""
    dtype = x.dtype
    compiled = x.size >= SMALLEST_COMPILED and dtype in KERNEL_DTYPES
    if y is not None and not (compiled and x.strides == y.strides and x.shape == y.shape and dtype == y.dtype):
        return reduce(SUM, apply(np.multiply, x, y), axes)
    plan = compiled and _plan(x.shape, x.strides, x.itemsize, axes)
    if not plan:
        if compiled and 0 not in x.strides and y is None and _has_gaps(x):
            return reduce(kind, row_major_copy(x), axes)
        return _reduce_with_numpy(kind, x, axes, y)
    board, kernel = current_team().board, _reduce_chunks[dtype]
    for outer, length, inner, chunk, shape in plan[0]:
        out = empty(shape, dtype)
        kernel(board, kind, x, y, out, outer, length, inner, chunk)
        x, kind = out, SUM if kind == DOT else kind
    return x if plan[1] is None else x.transpose(plan[1])


def _has_gaps(x: Array) -> bool:
    low, high = np.lib.array_utils.byte_bounds(x)
    return high - low > x.nbytes


def _reduce_with_numpy(kind: int, x: Array, axes: Shape, y: Array | None) -> Array:
    if y is not None:
        return reduce(SUM, apply(np.multiply, x, y), axes)
    # Across rows NumPy adds one by one, which loses too much in float32.
    wide = kind == SUM and x.size >= SMALLEST_COMPILED and x.dtype == np.float32
    result: Array = QUIET.copy().run(_UFUNCS[kind].reduce, x, axes, float if wide else x.dtype, out=..., keepdims=True)
    return QUIET.copy().run(result.astype, x.dtype) if wide else result


def softmax(x: Array, axis: int, *, log: bool) -> Array:
    """For a float array with at least one axis."""
    if axis != x.ndim - 1:
        return softmax(x.swapaxes(axis, -1), x.ndim - 1, log=log).swapaxes(axis, -1)
    out = empty(x.shape, x.dtype)
    if x.size:
        _softmax[x.dtype](current_team().board, row_major(x), out, x.size // x.shape[-1], x.shape[-1], log)
    return out


def running_sum(x: Array, axis: int, backwards: bool) -> Array:
    """The cumulative sum along an axis, from its end if `backwards`."""
    if x.dtype not in KERNEL_DTYPES:
        return np.flip(np.flip(x, axis).cumsum(axis, x.dtype), axis).copy() if backwards else x.cumsum(axis, x.dtype)
    rows = row_major(x.swapaxes(axis, -1))
    out = empty(rows.shape, x.dtype)
    _running_sum[x.dtype](current_team().board, rows, out, math.prod(rows.shape[:-1]), rows.shape[-1], backwards)
    return out.swapaxes(axis, -1)
