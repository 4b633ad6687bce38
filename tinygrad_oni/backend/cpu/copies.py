"""Copies, casts and fills, into pooled memory."""

import math

import numpy as np

from ..types import Array, DType, Scalar, Shape
from .buffers import empty, empty_like, memory_order
from .elementwise import SMALLEST_THREADED, copy_elements
from .loader import KERNEL_DTYPES, Kernels
from .quiet import quietly
from .threads import current_team

SMALLEST_TRANSPOSED = 1 << 12
_copy_matrices = Kernels("transpose", "copy_matrices")


def _transpose_into(source: Array, target: Array) -> bool:
    """Copy with the transposing kernel, if the two layouts differ by a swap of two groups of axes."""
    order = [axis for axis in memory_order(target.strides) if target.shape[axis] != 1]
    source, target = source.transpose(order + _others(order, source)), target.transpose(order + _others(order, target))
    steps = source.strides[: len(order)]
    if source.itemsize not in steps[:-1] or not target.flags.c_contiguous:
        return False
    split = steps.index(source.itemsize) + 1
    for start in range(split):
        shape = math.prod(source.shape[:start]), math.prod(source.shape[start:split]), -1
        try:
            matrices = source.reshape(shape, copy=False)
        except ValueError:
            continue
        _copy_matrices[source.dtype](current_team().board, matrices, target.reshape(shape))
        return True
    return False


def _others(axes: list[int], array: Array) -> list[int]:
    return [axis for axis in range(array.ndim) if axis not in axes]


def assign(target: Array, source: Array) -> None:
    """`target[...] = source`, with broadcasting and casting. The two may overlap."""
    if np.may_share_memory(target, source):
        source = source.copy()
    transposable = (
        target.size >= SMALLEST_TRANSPOSED and source.shape == target.shape and source.strides != target.strides
    )
    if not (transposable and source.dtype == target.dtype in KERNEL_DTYPES and _transpose_into(source, target)):
        copy_elements(source, target)


def copy(array: Array, dtype: DType | None = None) -> Array:
    """A dense copy that keeps the order of the axes in memory."""
    dtype = dtype or array.dtype
    result = empty(array.shape, dtype) if 0 in array.strides else empty_like(array, dtype)
    copy_elements(array, result)
    return result


def row_major_copy(array: Array) -> Array:
    result = empty(array.shape, array.dtype)
    assign(result, array)
    return result


def row_major(array: Array) -> Array:
    return array if array.flags.c_contiguous else row_major_copy(array)


def full(shape: Shape, value: Scalar, dtype: DType) -> Array:
    result = empty(shape, dtype)
    if result.size < SMALLEST_THREADED or dtype not in KERNEL_DTYPES:
        quietly(result.fill, value)
    else:
        copy_elements(quietly(np.array, value, dtype), result)
    return result


def restride(array: Array, shape: Shape, strides: Shape) -> Array:
    """A writable view of the same memory, from the same first element."""
    if array.flags.c_contiguous and array.size:
        return np.ndarray(shape, array.dtype, array, 0, strides)
    return np.lib.stride_tricks.as_strided(array, shape, strides)


def expand(array: Array, shape: Shape) -> Array:
    """`np.broadcast_to` for a shape that is known to fit, writable and several times as quick."""
    added = len(shape) - array.ndim
    kept = [step if size == wanted else 0 for size, wanted, step in zip(array.shape, shape[added:], array.strides)]
    return restride(array, shape, (*[0] * added, *kept))
