"""Copies, changes of dtype, and the promotion of mixed operands to one dtype."""

from typing import Any

import numpy as np

from .. import backend, dtypes
from ..autograd.record import identity, record
from ..backend.shapes import memory_order
from ..backend.types import Array, DType, Scalar
from ..conversion import to_array
from ..devices import check_device, device
from ..tensor import Tensor, wrap
from .registry import method

__all__ = ["clone", "result_type"]

type Operand = Tensor | Scalar | np.number[Any] | Array
type Promoted = Tensor | Scalar


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x._array.dtype == dtype else record("cast", backend.copy(x._array, dtype), (x, identity))


def as_float(x: Tensor) -> Tensor:
    return x if x._array.dtype.kind == "f" else cast(x, dtypes.or_default(None))


def as_operand(value: Any) -> Promoted:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, (Tensor, int, float)):
        return value
    if isinstance(value, np.ndarray):
        return wrap(to_array(value))
    raise TypeError(f"expected a Tensor, a number or a NumPy array, but got {type(value).__name__}")


def as_tensor_of(value: Promoted, dtype: DType) -> Tensor:
    return cast(value, dtype) if isinstance(value, Tensor) else wrap(backend.quietly(np.asarray(value).astype, dtype))


def _common_dtype(operands: list[Promoted]) -> DType:
    """Tensors with dimensions decide. 0-d tensors, and then numbers, count only if of a higher category."""
    by_rank: dict[int, DType] = {}
    for x in operands:
        rank, dtype = (int(x._array.ndim == 0), x._array.dtype) if isinstance(x, Tensor) else (2, dtypes.of_scalar(x))
        by_rank[rank] = dtypes.promote(by_rank.get(rank, dtype), dtype)
    return max((by_rank[rank] for rank in sorted(by_rank)), key=dtypes.category)


def promote_all(*values: Any, to_float: bool = False) -> list[Promoted]:
    """Operands of one dtype. Numbers beside a float tensor stay numbers."""
    operands = [as_operand(value) for value in values]
    dtype = _common_dtype(operands)
    if to_float and dtype.kind != "f":
        dtype = dtypes.or_default(None)
    keeps_numbers = dtype.kind == "f" and any(isinstance(x, Tensor) for x in operands)
    return [float(x) if keeps_numbers and not isinstance(x, Tensor) else as_tensor_of(x, dtype) for x in operands]


def promote(a: Any, b: Any, to_float: bool = False) -> tuple[Promoted, Promoted]:
    """`promote_all` for two, with shortcuts for what nearly every call passes."""
    if isinstance(a, Tensor) and a._array.dtype.kind == "f":
        if type(b) is float or (isinstance(b, Tensor) and b._array.dtype == a._array.dtype):
            return a, b
        if type(b) is int:
            return a, float(b)
    a, b = promote_all(a, b, to_float=to_float)
    return a, b


def promote_to_tensors(*values: Any, to_float: bool = False) -> list[Tensor]:
    operands = promote_all(*values, to_float=to_float)
    dtype = next(x._array.dtype for x in operands if isinstance(x, Tensor))
    return [as_tensor_of(x, dtype) for x in operands]


def result_type(a: Operand, b: Operand) -> dtypes.dtype:
    """The dtype of `a + b`."""
    return dtypes.OURS[_common_dtype([as_operand(a), as_operand(b)])]


@method()
def clone(input: Tensor) -> Tensor:
    """A copy that stays in the graph."""
    return keep_visible_layout(record("clone", backend.copy(input._array), (input, identity)), (input,))


def keep_visible_layout(output: Tensor, operands: tuple[Any, ...]) -> Tensor:
    """As in PyTorch, a result shows the layout of a permuted view if that is its first operand of full size."""
    array = output._array
    for x in () if array.flags.c_contiguous else operands:
        if isinstance(x, Tensor) and x._array.shape == array.shape and (order := _axis_order(x._array)) is not None:
            if not is_contiguous(x) and order == _axis_order(array):
                output._own_storage().whole = array
            break
    return output


def _axis_order(array: Array) -> list[int] | None:
    """That of the axes in memory, or None for an expanded array."""
    axes = [axis for axis in memory_order(array.strides) if array.shape[axis] != 1]
    return axes if all(array.strides[axis] for axis in axes) else None


@method()
def is_contiguous(self: Tensor) -> bool:
    return self._storage is None or self._storage.whole is None or self._array.flags.c_contiguous


@method()
def contiguous(self: Tensor) -> Tensor:
    return self if is_contiguous(self) else record("contiguous", backend.row_major_copy(self._array), (self, identity))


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
    method(name)(lambda self: cast(self, dtype.dtype))


_add_shorthand("float", dtypes.float32)
_add_shorthand("double", dtypes.float64)
_add_shorthand("long", dtypes.int64)
_add_shorthand("int", dtypes.int32)
_add_shorthand("short", dtypes.int16)
_add_shorthand("byte", dtypes.uint8)
_add_shorthand("bool", dtypes.bool)
