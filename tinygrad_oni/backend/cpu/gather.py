"""Reading and summing at arrays of indices."""

import math
from typing import Any

import numpy as np

from ..types import Array, Shape
from .copies import expand, full, row_major
from .loader import KERNEL_DTYPES, Kernels
from .quiet import quietly
from .threads import current_team

SMALLEST_COMPILED = 256
_add_rows = Kernels("rows", "add_rows")


class Distinct(tuple[Any, ...]):
    """A key that is known to name no place twice."""


def is_distinct(key: tuple[Any, ...]) -> bool:
    return type(key) is Distinct or all(item.dtype == bool for item in key if type(item) is np.ndarray)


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
    elif len(key) == 1 and values.size >= SMALLEST_COMPILED and values.dtype in KERNEL_DTYPES:
        rows, values = (key[0] % shape[0]).ravel(), row_major(expand(values, key[0].shape + shape[1:]))
        _add_rows[values.dtype](current_team().board, values, rows, total, math.prod(shape[1:]))
    else:
        quietly(np.add.at, total, key, values)
    return total
