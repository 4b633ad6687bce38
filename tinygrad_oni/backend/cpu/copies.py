"""Copies, casts and fills, into pooled memory."""

import functools
import math

import numpy as np

from ..shapes import expanded_strides, memory_order
from ..types import DType, NDArray, Scalar, Shape
from .buffers import empty, empty_like
from .elementwise import SMALLEST_THREADED, copy_elements
from .loader import KERNEL_DTYPES, Kernels
from .quiet import quietly
from .threads import current_team

SMALLEST_TRANSPOSED = 1 << 12
copy_matrices = Kernels("transpose", "copy_matrices")


@functools.lru_cache(maxsize=1024)
def _as_transposition(shape: Shape, source: Shape, target: Shape, itemsize: int) -> tuple[list[int], Shape] | None:
    """An order of the axes and a stack of matrices, if two arrays' strides differ by a swap of two groups of axes."""
    order = [axis for axis in memory_order(target) if shape[axis] != 1]
    sizes, steps = [shape[axis] for axis in order], [source[axis] for axis in order]
    dense = all(target[axis] == math.prod(sizes[i + 1 :]) * itemsize for i, axis in enumerate(order))
    if not dense or itemsize not in steps[:-1]:
        return None
    split, seams = steps.index(itemsize) + 1, {i for i in range(1, len(order)) if steps[i - 1] != steps[i] * sizes[i]}
    start = max(seams - {split}, default=0)
    if start >= split or seams - {start, split}:
        return None
    order += [axis for axis in range(len(shape)) if shape[axis] == 1]
    return order, (math.prod(sizes[:start]), math.prod(sizes[start:split]), math.prod(sizes[split:]))


def _copy_into(target: NDArray, source: NDArray) -> None:
    if target.size >= SMALLEST_TRANSPOSED and source.shape == target.shape:
        plan = _as_transposition(source.shape, source.strides, target.strides, source.itemsize)
        if plan and source.dtype == target.dtype in KERNEL_DTYPES:
            order, stack = plan
            matrices = source.transpose(order).reshape(stack), target.transpose(order).reshape(stack, copy=False)
            copy_matrices[source.dtype](current_team().board, *matrices)
            return
    copy_elements(source, target)


def assign(target: NDArray, source: NDArray) -> None:
    """`target[...] = source`, with broadcasting and casting. The two may overlap."""
    if source is not target:
        _copy_into(target, source.copy() if np.may_share_memory(target, source) else source)


def copy(array: NDArray, dtype: DType | None = None) -> NDArray:
    """A dense copy that keeps the order of the axes in memory."""
    dtype = dtype or array.dtype
    if (
        array.size < SMALLEST_TRANSPOSED
        and array.flags.c_contiguous
        and (dtype is array.dtype or array.dtype.kind != "f")
    ):
        return array.astype(dtype)  # none of these conversions warns
    result = empty(array.shape, dtype) if 0 in array.strides else empty_like(array, dtype)
    copy_elements(array, result)
    return result


def row_major_copy(array: NDArray) -> NDArray:
    if array.size < SMALLEST_TRANSPOSED:
        return array.copy()
    result = empty(array.shape, array.dtype)
    _copy_into(result, array)
    return result


def row_major(array: NDArray) -> NDArray:
    return array if array.flags.c_contiguous else row_major_copy(array)


def full(shape: Shape, value: Scalar, dtype: DType) -> NDArray:
    result = empty(shape, dtype)
    if result.size >= SMALLEST_THREADED and dtype in KERNEL_DTYPES:
        copy_elements(value, result)
    elif value in (0, 1):
        result.fill(value)
    else:
        quietly(result.fill, value)
    return result


def arange(count: int, dtype: DType) -> NDArray:
    return np.arange(count, dtype=dtype)


def address(array: NDArray, /) -> int:
    return array.ctypes.data


def restride(array: NDArray, shape: Shape, strides: Shape, offset: int = 0) -> NDArray:
    if array.flags.c_contiguous and array.size and min((offset, *strides)) >= 0:
        try:
            return np.ndarray(shape, array.dtype, array, offset, strides)
        except ValueError:
            pass  # it reaches beyond this view of the memory
    first = np.lib.stride_tricks.as_strided(array, (2,), (offset,))[1:] if offset else array
    return np.lib.stride_tricks.as_strided(first, shape, strides)


def expand(array: NDArray, shape: Shape) -> NDArray:
    """`np.broadcast_to` for a shape that is known to fit, writable and several times as quick."""
    return restride(array, shape, expanded_strides(array, shape))
