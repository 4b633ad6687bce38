"""Changes of dtype and device."""

from typing import Any

from .. import backend, dtypes
from ..autograd.record import identity, record
from ..backend.types import FLOATS, DType
from ..devices import check_device, device
from ..registry import method
from ..tensor import Tensor
from .layout import clone


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x._array.dtype == dtype else record("cast", backend.copy(x._array, dtype), (x, identity))


def as_float(x: Tensor) -> Tensor:
    return x if x._array.dtype in FLOATS else cast(x, dtypes.or_default(None))


def parse_to(*targets: Any, dtype: Any = None, device: Any = None) -> Any:
    """The dtype that the arguments of `.to` ask for, or None."""
    check_device(device)
    for target in targets:
        if _is_device(target):
            check_device(target)
        elif target is not None:
            dtype = target.dtype if isinstance(target, Tensor) else target
    return dtype


def _is_device(target: Any) -> bool:
    return isinstance(target, str | device)


@method()
def to(self: Tensor, *targets: Any, non_blocking: bool = False, copy: bool = False, **named: Any) -> Tensor:
    """`to(dtype)`, `to(device)`, `to(device, dtype)` or `to(other_tensor)`. Nothing on a CPU blocks."""
    dtype = parse_to(*targets, **named)
    converted = self if dtype is None else cast(self, dtypes.to_numpy(dtype))
    return clone(self) if copy and converted is self else converted


@method()
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return cast(self, other._array.dtype)


@method("type")
def _type(self: Tensor, dtype: dtypes.DTypeLike) -> Tensor:
    return cast(self, dtypes.to_numpy(dtype))


@method()
def cpu(self: Tensor) -> Tensor:
    return self


def _add_shorthand(name: str, dtype: dtypes.dtype) -> None:
    @method(name)
    def convert(self: Tensor) -> Tensor:
        return cast(self, dtype.dtype)


_add_shorthand("float", dtypes.float32)
_add_shorthand("double", dtypes.float64)
_add_shorthand("long", dtypes.int64)
_add_shorthand("int", dtypes.int32)
_add_shorthand("short", dtypes.int16)
_add_shorthand("byte", dtypes.uint8)
_add_shorthand("bool", dtypes.bool)
