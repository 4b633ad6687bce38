"""Constructors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from .. import backend, dtypes
from ..backend.types import Array, DType
from ..conversion import can_share, to_array
from ..devices import DeviceLike, check_device
from ..tensor import Size, Tensor, wrap
from .arguments import expect_constant, new_shape
from .casting import as_operand
from .registry import method

__all__ = [
    "BoolTensor", "DoubleTensor", "FloatTensor", "LongTensor",
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like", "linspace", "logspace",
    "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip


class Options(TypedDict, total=False):
    """The keywords that every constructor takes."""

    dtype: dtypes.DTypeLike | None
    device: DeviceLike
    requires_grad: bool


def construct(
    make: Callable[[Any], Array],
    usual: DType | None,
    /,
    *,
    dtype: dtypes.DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A leaf that holds `make(dtype)`, or `make(usual)` if no dtype was asked for."""
    check_device(device)
    result = wrap(make(usual if dtype is None else dtypes.to_numpy(dtype)))
    return result.requires_grad_() if requires_grad else result


def like(input: Tensor, options: Options) -> Options:
    return {**options, "dtype": options.get("dtype") or input.dtype}


def number(value: Any) -> Any:
    operand = as_operand(value)
    expect_constant("a constructor", operand)
    return operand.item() if isinstance(operand, Tensor) else operand


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of numbers, nested lists, a NumPy array or a tensor."""
    return construct(lambda dtype: to_array(data, dtype), None, **options)


def from_numpy(array: Array) -> Tensor:
    """A tensor on the same memory. A read-only, misaligned or byte-swapped array is copied."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy expects a NumPy array, but got {type(array).__name__}")
    dtype = dtypes.to_numpy(array.dtype)
    if not can_share(array):
        return tensor(array)
    result = wrap(array.view(dtype, np.ndarray))
    storage = result._own_storage()
    storage.whole, storage.seen_by_numpy = result._array, True
    return result


def as_tensor(data: Any, dtype: dtypes.DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """Like `tensor`, but copies only when it must, and keeps a tensor in the graph."""
    if isinstance(data, np.ndarray) and (dtype is None or data.dtype == dtypes.to_numpy(dtype)):
        data = from_numpy(data)
    return data.to(device, dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype, device=device)


def _typed(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    def make(*data: Any) -> Tensor:
        """From values, or zeros of these sizes."""
        return (
            zeros(*data, dtype=dtype)
            if data and isinstance(data[0], int | Size)
            else tensor(*data or [[]], dtype=dtype)
        )

    return make


FloatTensor, DoubleTensor, LongTensor, BoolTensor = map(
    _typed, (dtypes.float32, dtypes.float64, dtypes.int64, dtypes.bool)
)


def full(size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    value = number(fill_value)
    return construct(lambda dtype: backend.full(new_shape((size,)), value, dtype), dtypes.of_scalar(value), **options)


def zeros(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    return full(new_shape(sizes) if size is None else size, 0.0, **options)


def ones(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    return full(new_shape(sizes) if size is None else size, 1.0, **options)


def empty(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """The same as `zeros`, so that no old data shows through."""
    return zeros(*sizes, size=size, **options)


def full_like(input: Tensor, fill_value: Any, **options: Unpack[Options]) -> Tensor:
    return full(input.shape, fill_value, **like(input, options))


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 1, **options)


empty_like = zeros_like


def _add_new_method(constructor: Callable[..., Tensor]) -> None:
    def new(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
        return constructor(*arguments, **like(self, options))  # type: ignore[arg-type]

    method(f"new_{constructor.__name__}")(new)


for _constructor in (tensor, full, zeros, ones, empty):
    _add_new_method(_constructor)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """`arange(end)`, or the numbers from `start` up to but without `end`."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if not (step and math.isfinite(end - start) and (end - start) / step >= 0):
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    values = start + np.arange(math.ceil((end - start) / step)) * step
    return construct(lambda dtype: to_array(values, dtype), dtypes.of_scalar(start + end + step), **options)


def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    values = np.linspace(number(start), number(end), steps)
    return construct(lambda dtype: to_array(values, dtype), dtypes.or_default(None), **options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    values = np.logspace(number(start), number(end), steps, base=base)
    return construct(lambda dtype: to_array(values, dtype), dtypes.or_default(None), **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    rows, columns = new_shape((n, n if m is None else m))
    return construct(lambda dtype: np.eye(rows, columns, dtype=dtype), dtypes.or_default(None), **options)
