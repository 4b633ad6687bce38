"""Reading and summing at arrays of indices."""

import math
from typing import Any

import numpy as np

from ..types import Array, Shape
from .copies import full
from .quiet import quietly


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
    elif len(key) == 1 and len(shape) > 1:
        # NumPy adds many times faster along one flat axis.
        width = math.prod(shape[1:])
        places = key[0].reshape(-1, 1) * width + np.arange(width)
        quietly(np.add.at, total.reshape(-1), places.reshape(-1), values.reshape(-1))
    else:
        quietly(np.add.at, total, key, values)
    return total
