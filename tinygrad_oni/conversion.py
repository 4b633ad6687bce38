"""From Python and NumPy data to the arrays that tensors hold."""

from typing import Any

import numpy as np

from . import backend, dtypes
from .backend.cpu.buffers import empty
from .backend.cpu.copies import row_major_copy
from .backend.cpu.quiet import quietly
from .backend.types import Array, DType, NDArray, Scalar

INDEX_RULE = "indices must be integers, slices, None, ... or integer or bool tensors"

ndarray, numpy_scalar = np.ndarray, np.generic  # for `isinstance`
type NumPyValue = NDArray | np.number[Any]


def _unwrapped(data: Any) -> Any:
    """Nested lists with each tensor replaced by its array."""
    if isinstance(data, list | tuple) and data and not isinstance(data[0], int | float):
        return [_unwrapped(item) for item in data]
    return backend.read(data._array) if hasattr(data, "_array") else data


def _first_item(data: Any) -> Any:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def to_ndarray(data: Any, dtype: DType | None = None) -> NDArray:
    """A row-major, aligned, native-endian copy. Python floats get the default dtype and NumPy's keep theirs."""
    data = _unwrapped(data)
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"cannot make a tensor from {type(data).__name__} data of type {array.dtype}")
    if dtype is None:
        from_python = array.dtype.kind == "f" and type(_first_item(data)) in (bool, int, float, list, tuple)
        dtype = dtypes.or_default(None) if from_python else dtypes.to_numpy(array.dtype)
    if array.dtype is dtype and array.flags.aligned:
        return row_major_copy(array)
    copy = empty(array.shape, dtype)
    quietly(np.copyto, copy, array, "unsafe")
    return copy


def to_array(data: Any, dtype: DType | None = None) -> Array:
    return backend.from_numpy(to_ndarray(data, dtype))


def scalar_array(value: Scalar, dtype: DType) -> Array:
    """As in C, an integer that does not fit wraps around."""
    return backend.from_numpy(quietly(np.asarray(value).astype, dtype))


def to_index(data: Any) -> Array | int:
    """An int, or a new array of indices or of truth values."""
    array = np.array(data)
    if array.dtype.kind not in "biu" and array.size:
        raise IndexError(f"{INDEX_RULE}, but got {array.dtype}")
    if array.dtype == bool:
        return backend.from_numpy(array)
    return backend.from_numpy(array.astype(np.intp, copy=False)) if array.ndim else int(array)


def shared(array: NDArray) -> Array | None:
    """The same memory, if it is fit for a tensor."""
    dtype = dtypes.to_numpy(array.dtype)
    return backend.from_numpy(array.view(dtype, np.ndarray)) if _can_share(array) else None


def _can_share(array: NDArray) -> bool:
    """Whether kernels can read and write this array where it lies."""
    steps = sorted((abs(step), size) for step, size in zip(array.strides, array.shape) if size > 1)
    reach = array.itemsize
    for step, size in steps:
        if step < reach or step % array.itemsize:
            return False  # elements overlap, or lie between the fields of records
        reach += step * (size - 1)
    return array.flags.writeable and array.flags.aligned and array.dtype.isnative
