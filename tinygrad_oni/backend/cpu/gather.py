"""Reading and summing at arrays of indices."""

import math
from typing import Any

import numpy as np

from ..quiet import quietly
from ..shapes import is_distinct
from ..types import Array, Shape
from .copies import expand, full, row_major
from .loader import KERNEL_DTYPES, Kernels
from .threads import current_team

SMALLEST_COMPILED = 256
_add_rows = Kernels("rows", "add_rows")


def check_range(values: Array, low: float, high: float, error: type[Exception], message: str) -> None:
    """Raise if a value is below `low` or above `high`. The message may name that {value}, and {size}: high + 1."""
    if values.dtype == np.intp and low == 0 and values.size and np.maximum.reduce(values.view(np.uintp), None) <= high:
        return  # one pass settles the usual case of indices
    if values.size and (np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high):
        raise error(message.format(value=values[(values < low) | (values > high)].flat[0], size=high + 1))


def take(array: Array, key: tuple[Any, ...]) -> Array:
    """`array[key]`, for a key with at least one index array."""
    if len(key) == 1 and key[0].dtype != bool and array.ndim and array.flags.c_contiguous:
        return np.asarray(array.take(key[0], axis=0))
    return np.asarray(array[key])


def sum_into(values: Array, key: tuple[Any, ...], shape: Shape) -> Array:
    """Zeros of this shape, with each value added at its place in `key`."""
    total = full(shape, 0, values.dtype)
    if is_distinct(key):
        total[key] = values
    else:
        add_at(total, key, values)
    return total


def add_at(total: Array, key: tuple[Any, ...], values: Array) -> None:
    """Add each value at its place in `key`."""
    shape, dense = total.shape, total.flags.c_contiguous
    values = values.copy() if np.may_share_memory(total, values) else values
    by_indices = dense and values.size and all(type(item) is np.ndarray and item.dtype != bool for item in key)
    if by_indices and len(key) == 1 and values.size >= SMALLEST_COMPILED and values.dtype in KERNEL_DTYPES:
        rows, values = (key[0] % shape[0]).ravel(), row_major(expand(values, key[0].shape + shape[1:]))
        _add_rows[values.dtype](current_team().board, values, rows, total, math.prod(shape[1:]))
    elif by_indices and len(key) == len(shape):
        places = np.ravel_multi_index(key, shape, "wrap")  # NumPy has a quick loop only for one axis
        quietly(np.add.at, total.ravel(), places.ravel(), expand(values, places.shape).ravel())
    else:
        quietly(np.add.at, total, key, values)
