"""What Python and NumPy can ask of a tensor: sizes, kinds and values."""

from typing import Any, overload

from .. import backend
from ..backend.types import NDArray
from ..registry import method
from ..tensor import Size, Tensor
from .arguments import axis_of

__all__ = ["is_floating_point", "is_tensor", "numel"]


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


@overload
def size(self: Tensor, dim: None = None) -> Size: ...
@overload
def size(self: Tensor, dim: int) -> int: ...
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
    return self._array.dtype.itemsize


@overload
def stride(self: Tensor, dim: None = None) -> tuple[int, ...]: ...
@overload
def stride(self: Tensor, dim: int) -> int: ...
@method()
def stride(self: Tensor, dim: int | None = None) -> Any:
    strides = tuple(step // self._array.dtype.itemsize for step in self._shared_array().strides)
    return strides if dim is None else strides[dim]


@method()
def data_ptr(self: Tensor) -> int:
    return backend.address(self._shared_array())


@method()
def item(self: Tensor) -> Any:
    """The Python number in a tensor of one element."""
    if self._array.size != 1:
        raise RuntimeError(f"a tensor with {self._array.size} elements cannot be converted to one Python value")
    return backend.read(self._array).item()


@method()
def tolist(self: Tensor) -> Any:
    return backend.read(self._array).tolist()


@method("__bool__")
def _as_bool(self: Tensor) -> bool:
    return bool(item(self))


@method("__int__")
def _as_int(self: Tensor) -> int:
    return int(item(self))


@method("__float__")
def _as_float(self: Tensor) -> float:
    return float(item(self))


@method("__index__")
def _as_index(self: Tensor) -> int:
    if self._array.size != 1 or self.dtype.is_floating_point:
        raise TypeError(f"only an integer tensor of one element can be an index, not {self.dtype} {self.shape}")
    return int(self)


@method("__len__")
def _length(self: Tensor) -> int:
    if not self._array.ndim:
        raise TypeError("a 0-d tensor has no length and cannot be iterated over")
    return self._array.shape[0]


@method("__contains__")
def _contains(self: Tensor, value: Any) -> bool:
    return bool(self.eq(value).any())


@method("__array__")
def _as_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> NDArray:
    return self.numpy().__array__(dtype, copy=copy)
