"""Constructors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from .. import backend, dtypes
from ..arrays import fill
from ..backend.types import FLOAT64, INDEX, Array, DType, NDArray
from ..conversion import ndarray, shared, to_array
from ..devices import DeviceLike, check_device
from ..registry import method
from ..tensor import Size, Tensor, wrap
from .arguments import expect_constant, new_shape
from .promotion import as_operand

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


def from_numpy(array: NDArray) -> Tensor:
    """A tensor on the same memory. A read-only, misaligned or byte-swapped array is copied."""
    if not isinstance(array, ndarray):
        raise TypeError(f"from_numpy expects a NumPy array, but got {type(array).__name__}")
    if (memory := shared(array)) is None:
        return tensor(array)
    result = wrap(memory)
    storage = result._own_storage()
    storage.whole, storage.seen_by_numpy = result._array, True
    return result


def as_tensor(data: Any, dtype: dtypes.DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """Like `tensor`, but copies only when it must, and keeps a tensor in the graph."""
    if isinstance(data, ndarray) and (dtype is None or data.dtype == dtypes.to_numpy(dtype)):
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


def _progression(start: float, step: float, count: int) -> Array:
    """In int64 or float64."""
    values = backend.arange(count, FLOAT64 if isinstance(start + step, float) else INDEX)
    values = values if step == 1 else backend.apply("multiply", values, step)
    return backend.apply("add", values, start) if start else values


def _evenly_spaced(start: Any, end: Any, steps: int) -> Array:
    start, end, (steps,) = number(start), number(end), new_shape((steps,))
    values = _progression(start, (end - start) / max(steps - 1, 1), steps)
    if steps > 1:
        fill(backend.sliced(values, (-1, ...)), end)
    return values


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """`arange(end)`, or the numbers from `start` up to but without `end`."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if not (step and math.isfinite(end - start) and (end - start) / step >= 0):
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    values = _progression(start, step, math.ceil((end - start) / step))
    return construct(lambda dtype: backend.copy(values, dtype), dtypes.of_scalar(start + end + step), **options)


def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    values = _evenly_spaced(start, end, steps)
    return construct(lambda dtype: backend.copy(values, dtype), dtypes.or_default(None), **options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    values = backend.apply("power", float(base), _evenly_spaced(start, end, steps))
    return construct(lambda dtype: backend.copy(values, dtype), dtypes.or_default(None), **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    rows, columns = new_shape((n, n if m is None else m))

    def make(dtype: DType) -> Array:
        matrix = backend.full((rows, columns), 0, dtype)
        fill(backend.restride(matrix, (min(rows, columns),), (sum(matrix.strides),)), 1)
        return matrix

    return construct(make, dtypes.or_default(None), **options)
