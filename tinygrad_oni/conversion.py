"""From Python and NumPy data to the arrays that tensors hold."""

from typing import Any

import numpy as np

from . import backend, dtypes
from .backend.types import Array, DType


def _unwrapped(data: Any) -> Any:
    """Nested lists with each tensor replaced by its array."""
    if isinstance(data, list | tuple) and data and not isinstance(data[0], int | float):
        return [_unwrapped(item) for item in data]
    return getattr(data, "_array", data)


def _first_item(data: Any) -> Any:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def to_array(data: Any, dtype: DType | None = None) -> Array:
    """A row-major, aligned, native-endian copy. Python floats get the default dtype and NumPy's keep theirs."""
    data = _unwrapped(data)
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"cannot make a tensor from {type(data).__name__} data of type {array.dtype}")
    if dtype is None:
        from_python = array.dtype.kind == "f" and type(_first_item(data)) in (bool, int, float, list, tuple)
        dtype = dtypes.or_default(None) if from_python else dtypes.to_numpy(array.dtype)
    if array.dtype is dtype and array.flags.aligned:
        return backend.row_major_copy(array)
    copy = backend.empty(array.shape, dtype)
    backend.quietly(np.copyto, copy, array, "unsafe")
    return copy


def can_share(array: Array) -> bool:
    """Whether kernels can read and write this array where it lies."""
    steps = sorted((abs(step), size) for step, size in zip(array.strides, array.shape) if size > 1)
    reach = array.itemsize
    for step, size in steps:
        if step < reach or step % array.itemsize:
            return False  # elements overlap, or lie between the fields of records
        reach += step * (size - 1)
    return array.flags.writeable and array.flags.aligned and array.dtype.isnative
