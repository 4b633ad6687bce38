"""Sums, dot products and extremes over any axes, and running sums."""

import math

import numpy as np

from ..expression import Formula
from ..shapes import byte_span, reduction_plan
from ..types import DOT, LARGEST, PRODUCT, SMALLEST, SUM, NDArray, Shape
from .buffers import empty
from .copies import copy, row_major, row_major_copy
from .elementwise import apply, evaluate
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

_UFUNCS: dict[int, np.ufunc] = {SUM: np.add, LARGEST: np.maximum, SMALLEST: np.minimum, PRODUCT: np.multiply}

SMALLEST_COMPILED = 256
ROWS_PER_CHUNK = 128
RUN_PER_CHUNK = 8192
SAFE_SQUARES = 1e-30, 1e38  # a float32 sum outside these may have lost terms to underflow or overflow

_variance = Formula(lambda xp, squares, total, count, freedom: xp.maximum(squares - total / count * total, 0) / freedom)

_reduce_chunks = Kernels("reduce", "reduce_chunks")
_running_sum = Kernels("rows", "running_sum")


def reduce(kind: int, x: NDArray, axes: Shape, y: NDArray | None = None) -> NDArray:
    """Reduce over `axes`, keeping them with length 1. DOT sums `x * y`, for `y` of the same shape and dtype."""
    dtype = x.dtype
    compiled = x.size >= SMALLEST_COMPILED and dtype in KERNEL_DTYPES and kind != PRODUCT
    if y is not None and not (compiled and x.strides == y.strides and x.shape == y.shape and dtype == y.dtype):
        return reduce(SUM, apply("multiply", x, y), axes)
    plan = compiled and reduction_plan(x.shape, x.strides, x.itemsize, axes, RUN_PER_CHUNK, ROWS_PER_CHUNK)
    step = 1
    if not plan:
        if not (compiled and 0 not in x.strides and y is None and byte_span(x)[1] > x.nbytes):
            return _reduce_with_numpy(kind, x, axes, y)
        gap = min(map(abs, x.strides))  # if all elements are that far apart, runs can be reduced where they lie
        plan, step = reduction_plan(x.shape, x.strides, gap, axes, RUN_PER_CHUNK, ROWS_PER_CHUNK), gap // x.itemsize
        if not plan or plan[0][0].inner > 1:
            return reduce(kind, row_major_copy(x), axes)
    board, kernel = current_team().board, _reduce_chunks[dtype]
    for outer, length, inner, chunk, shape in plan[0]:
        out = empty(shape, dtype)
        kernel(board, kind, x, y, out, outer, length, inner, chunk, step)
        x, kind, step = out, SUM if kind == DOT else kind, 1
    return x if plan[1] is None else x.transpose(plan[1])


def deviation(x: NDArray, axes: Shape, freedom: float, squared: bool) -> NDArray:
    """The standard deviation, or its square, of values from which their mean has been subtracted.

    That mean was rounded, which at a large offset leaves them a mean of their own.
    """
    total, squares = reduce(SUM, x, axes), reduce(DOT, x, axes, x)
    if (
        x.dtype == np.float32
        and not SAFE_SQUARES[0] < squares.min(initial=1) <= squares.max(initial=1) < SAFE_SQUARES[1]
    ):
        return copy(deviation(copy(x, np.dtype(np.float64)), axes, freedom, squared), x.dtype)
    variance = evaluate(_variance, [squares, total, x.size / (total.size or 1) or 1.0, freedom])
    return variance if squared else apply("sqrt", variance)


def sum_of_parts(parts: NDArray) -> NDArray:
    """Over the first axis, which is dropped."""
    total: NDArray = (parts if len(parts) == 1 else reduce(SUM, parts, (0,)))[0]
    return total


def is_finite(array: NDArray) -> bool:
    """May also be False if the values are so large that their sum is not."""
    return math.isfinite(reduce(SUM, array, tuple(range(array.ndim))).item())


def _reduce_with_numpy(kind: int, x: NDArray, axes: Shape, y: NDArray | None) -> NDArray:
    if y is not None:
        return reduce(SUM, apply("multiply", x, y), axes)
    # Across rows NumPy adds one by one, which loses too much in float32.
    wide = kind == SUM and x.size >= SMALLEST_COMPILED and x.dtype == np.float32
    result: NDArray = QUIET.copy().run(
        _UFUNCS[kind].reduce, x, axes, float if wide else x.dtype, out=..., keepdims=True
    )
    return QUIET.copy().run(result.astype, x.dtype) if wide else result


def running(kind: int, x: NDArray, axis: int, backwards: bool = False) -> NDArray:
    if kind != SUM or x.dtype not in KERNEL_DTYPES:
        way = slice(None, None, -1 if backwards else 1)
        totals: NDArray = QUIET.copy().run(_UFUNCS[kind].accumulate, x.swapaxes(axis, -1)[..., way], -1, x.dtype)
        return copy(totals[..., way].swapaxes(axis, -1)) if backwards else totals.swapaxes(axis, -1)
    rows = row_major(x.swapaxes(axis, -1))
    out = empty(rows.shape, x.dtype)
    _running_sum[x.dtype](current_team().board, rows, out, math.prod(rows.shape[:-1]), rows.shape[-1], backwards)
    return out.swapaxes(axis, -1)
