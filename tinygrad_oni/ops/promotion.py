"""Bringing tensors, numbers and NumPy arrays to one dtype, by PyTorch's rules."""

from typing import Any

from .. import dtypes
from ..backend.types import FLOATS, INDEX, DType, Scalar
from ..conversion import NumPyValue, ndarray, numpy_scalar, scalar_array, to_array
from ..tensor import Tensor, wrap
from .casting import cast

__all__ = ["result_type"]

type Operand = Tensor | Scalar | NumPyValue
type Promoted = Tensor | Scalar


def as_operand(value: Any) -> Promoted:
    if isinstance(value, numpy_scalar):
        value = value.item()
    if isinstance(value, (Tensor, int, float)):
        return value
    if isinstance(value, ndarray):
        return wrap(to_array(value))
    raise TypeError(f"expected a Tensor, a number or a NumPy array, but got {type(value).__name__}")


def as_tensor_of(value: Promoted, dtype: DType) -> Tensor:
    return cast(value, dtype) if isinstance(value, Tensor) else wrap(scalar_array(value, dtype))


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
    if to_float and dtype not in FLOATS:
        dtype = dtypes.or_default(None)
    keeps_numbers = dtype in FLOATS and any(isinstance(x, Tensor) for x in operands)
    return [float(x) if keeps_numbers and not isinstance(x, Tensor) else as_tensor_of(x, dtype) for x in operands]


def promote(a: Any, b: Any, to_float: bool = False) -> tuple[Promoted, Promoted]:
    """`promote_all` for two, with shortcuts for what nearly every call passes."""
    if isinstance(a, Tensor) and a._array.dtype in FLOATS:
        if type(b) is float or (isinstance(b, Tensor) and b._array.dtype == a._array.dtype):
            return a, b
        if type(b) is int:
            return a, float(b)
    elif isinstance(a, Tensor) and a._array.dtype == INDEX and not to_float:
        if isinstance(b, Tensor) and b._array.dtype == INDEX:
            return a, b
        if type(b) is int:
            return a, wrap(scalar_array(b, INDEX))
    a, b = promote_all(a, b, to_float=to_float)
    return a, b


def promote_to_tensors(*values: Any, to_float: bool = False) -> list[Tensor]:
    operands = promote_all(*values, to_float=to_float)
    dtype = next(x._array.dtype for x in operands if isinstance(x, Tensor))
    return [as_tensor_of(x, dtype) for x in operands]


def result_type(a: Operand, b: Operand) -> dtypes.dtype:
    """The dtype of `a + b`."""
    return dtypes.OURS[_common_dtype([as_operand(a), as_operand(b)])]
