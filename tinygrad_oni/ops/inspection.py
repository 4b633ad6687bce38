"""What Python and NumPy can ask of a tensor: sizes, values, text and copies."""

from typing import Any

import numpy as np

from .. import dtypes
from ..backend.types import Array
from ..tensor import Tensor
from .arguments import axis_of
from .registry import method

__all__ = ["is_floating_point", "is_tensor", "numel"]


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


@method()
def size(self: Tensor, dim: int | None = None) -> Any:
    return self.shape if dim is None else self._array.shape[axis_of(dim, self.ndim)]


@method("dim", "ndimension")
def _dim(self: Tensor) -> int:
    return self._array.ndim


@method("numel", "nelement")
def numel(input: Tensor) -> int:
    return input._array.size


@method()
def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


@method()
def element_size(self: Tensor) -> int:
    return self._array.itemsize


@method()
def stride(self: Tensor, dim: int | None = None) -> Any:
    strides = tuple(step // self._array.itemsize for step in self._shared_array().strides)
    return strides if dim is None else strides[dim]


@method()
def data_ptr(self: Tensor) -> int:
    return self._shared_array().ctypes.data


@method()
def item(self: Tensor) -> Any:
    """The Python number in a tensor of one element."""
    if self._array.size != 1:
        raise RuntimeError(f"a tensor with {self._array.size} elements cannot be converted to one Python value")
    return self._array.item()


@method()
def tolist(self: Tensor) -> Any:
    return self._array.tolist()


for _kind in (bool, int, float):
    method(f"__{_kind.__name__}__")(lambda self, kind=_kind: kind(item(self)))


@method("__index__")
def _as_index(self: Tensor) -> int:
    if self._array.size != 1 or self.dtype.is_floating_point:
        raise TypeError(f"only an integer tensor of one element can be an index, not {self.dtype} {self.shape}")
    return int(self)


@method("__len__")
def _length(self: Tensor) -> int:
    if not self._array.ndim:
        raise TypeError("a 0-d tensor has no length and cannot be iterated over")
    return len(self._array)


@method("__contains__")
def _contains(self: Tensor, value: Any) -> bool:
    return bool(self.eq(value).any())


@method("__array__")
def _as_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return np.array(self.numpy(), dtype, copy=copy)


@method("__format__")
def _format(self: Tensor, specification: str) -> str:
    return format(item(self) if self.ndim == 0 else repr(self), specification)


@method("__repr__")
def _represent(self: Tensor) -> str:
    array, notes = self._array, []
    style: Any = {}
    if self.dtype.is_floating_point:
        sizes = np.abs(array[np.isfinite(array) & (array != 0)], dtype=float)
        whole = bool((sizes % 1 == 0).all())
        readable = not sizes.size or (sizes.min() >= 1e-4 and sizes.max() <= min(1e8, 1e3 * sizes.min()))
        style = {"precision": 4, "floatmode": "maxprec" if whole and readable else "fixed", "suppress_small": readable}
    text = np.array2string(array, max_line_width=80, separator=", ", prefix="tensor(", **style)
    if not array.size and array.shape != (0,):
        notes.append(f"size={array.shape}")
    if self.dtype is not dtypes.get_default_dtype() and not (array.size and self.dtype in (dtypes.int64, dtypes.bool)):
        notes.append(f"dtype={self.dtype}")
    if self.requires_grad:
        notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    return f"tensor({', '.join([text, *notes])})"
