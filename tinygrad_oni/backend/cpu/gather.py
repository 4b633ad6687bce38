"""Reading and summing at arrays of indices."""

import math

import numpy as np

from ..types import Key, NDArray, Scalar
from .copies import expand, row_major
from .loader import KERNEL_DTYPES, Kernels
from .quiet import quietly
from .threads import current_team

SMALLEST_COMPILED = 256
_add_rows = Kernels("rows", "add_rows")


def check_range(values: NDArray, low: float, high: float, error: type[Exception], message: str) -> None:
    """Raise if a value is below `low` or above `high`. The message may name that {value}, and {size}: high + 1."""
    if values.dtype == np.intp and low == 0 and values.size and np.maximum.reduce(values.view(np.uintp), None) <= high:
        return  # one pass settles the usual case of indices
    if values.size and (np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high):
        raise error(message.format(value=values[(values < low) | (values > high)].flat[0], size=high + 1))


def take(array: NDArray, key: Key) -> NDArray:
    """`array[key]`, for a key with at least one index array."""
    if len(key) == 1 and key[0].dtype != bool and array.ndim and array.flags.c_contiguous:
        return np.asarray(array.take(key[0], axis=0))
    return np.asarray(array[key])


def nonzero(array: NDArray) -> NDArray:
    return np.argwhere(array).copy()


def put(target: NDArray, key: Key, values: NDArray | Scalar) -> None:
    try:
        target[key] = np.copy(values) if np.may_share_memory(target, values) else values
    except ValueError, TypeError:
        places = target[key].shape
        raise RuntimeError(
            f"a value of shape {np.shape(values)} cannot be written to places of shape {places}"
        ) from None


def add_at(total: NDArray, key: Key, values: NDArray) -> None:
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
