"""Sums, and the statistics and norms built on them."""

import builtins
import math
from collections.abc import Sequence

from .. import backend, dtypes
from ..autograd.broadcasting import spread_over, sum_over
from ..autograd.mode import state
from ..autograd.record import OUTPUT, record
from ..backend.shapes import broadcast_axes, reduced_shape
from ..backend.types import FLOATS, Array, Shape
from ..registry import method, numpy_names
from ..tensor import Tensor, wrap
from .arguments import Dims, axes_of, expect_float, integers
from .casting import cast
from .pointwise import Fused

__all__ = ["all", "any", "count_nonzero", "mean", "std", "std_mean", "sum", "var", "var_mean"]


def count(x: Tensor, axes: Shape) -> int:
    return math.prod(map(x._array.shape.__getitem__, axes))


def _mean_grad(grad: Tensor, axes: Shape, shape: Shape, size: float) -> Tensor:
    return spread_over(_divided(grad, size), axes, shape)


_divided = Fused(lambda xp, x, divisor: x / divisor)
_squares_grad = Fused(lambda xp, x, grad, divisor: x * (2 * grad / divisor))


def squares_over(x: Tensor, axes: Shape, shape: Shape, divisor: float) -> Tensor:
    """`sum_over(x * x) / divisor` as one op."""
    total = backend.reshape(backend.reduce(backend.DOT, x._array, axes, x._array), shape)
    return record("sum_of_squares", backend.apply("divide", total, divisor), (x, _squares_rule, axes, x, divisor))


def _squares_rule(grad: Tensor, axes: Shape, x: Tensor, divisor: float) -> Tensor:
    return _squares_grad(x, _with_axes(grad, axes, x), divisor)


def _with_axes(reduced: Tensor, axes: Shape, full: Tensor) -> Tensor:
    """Shaped to broadcast against the tensor that it was reduced from."""
    array, kept = reduced._array, reduced_shape(full._array.shape, axes, True)
    if array.shape == kept or not array.ndim:
        return reduced
    return reduced.reshape(kept) if state.recording else wrap(backend.reshape(array, kept))


def dot_over(a: Tensor, b: Tensor, axes: Shape, shape: Shape) -> Tensor:
    """`sum_over(a * b)` without the product in between, for tensors of one shape and dtype."""
    result = backend.reshape(backend.reduce(backend.DOT, a._array, axes, b._array), shape)
    return record("dot", result, (a, _dot_grad, axes, b), (b, _dot_grad, axes, a))


def _dot_grad(grad: Tensor, axes: Shape, other: Tensor) -> Tensor:
    return other * _with_axes(grad, axes, other)


@method()
def sum_to_size(self: Tensor, *size: int | Sequence[int]) -> Tensor:
    """Sum over the dimensions that broadcasting from `size` would have filled."""
    shape = integers(size)
    return sum_over(self, broadcast_axes(shape, self._array.shape), shape)


def accumulator(input: Tensor, dtype: dtypes.DTypeLike | None) -> Tensor:
    """The input in the dtype that its sum or product has."""
    if dtype is not None:
        return cast(input, dtypes.to_numpy(dtype))
    return input if input._array.dtype in FLOATS else cast(input, dtypes.int64.dtype)


@method()
@numpy_names
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    shape = input._array.shape
    axes = axes_of(dim, len(shape))
    return sum_over(accumulator(input, dtype), axes, reduced_shape(shape, axes, keepdim))


@method()
@numpy_names
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    x = input if dtype is None else accumulator(input, dtype)
    expect_float("mean", x)
    shape, axes = x._array.shape, axes_of(dim, x._array.ndim)
    total, size = backend.reduce(backend.SUM, x._array, axes), float(count(x, axes))
    result = backend.apply("divide", backend.reshape(total, reduced_shape(shape, axes, keepdim)), size)
    return record("mean", result, (x, _mean_grad, axes, shape, size))


_less_mean = backend.Formula(lambda xp, x, total, count: x - total / count)


def centered(x: Tensor, axes: Shape, total: Array | None = None) -> Tensor:
    """x less its mean over `axes`, whose sum the caller may know already. This projection is its own transpose."""
    total = backend.reduce(backend.SUM, x._array, axes) if total is None else total
    return record("center", backend.evaluate(_less_mean, [x._array, total, float(count(x, axes))]), (x, centered, axes))


_length_grad = Fused(lambda xp, grad, length: xp.where(length == 0, 0, grad / xp.where(length == 0, 1, length)))


def euclidean_length(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    """The 2-norm, whose gradient at zero is zero."""
    shape = reduced_shape(x._array.shape, axes, keepdim)
    squares = backend.reshape(backend.reduce(backend.DOT, x._array, axes, x._array), shape)
    return record("norm", backend.apply("sqrt", squares), (x, _euclidean_grad, axes, x, OUTPUT))


def _euclidean_grad(grad: Tensor, axes: Shape, x: Tensor, length: Tensor) -> Tensor:
    return _dot_grad(_length_grad(grad, length), axes, x)


def _deviations(
    input: Tensor, dim: Dims, unbiased: bool | None, correction: float | None
) -> tuple[Tensor, Shape, float]:
    """The input less its mean, the axes, and the degrees of freedom."""
    if isinstance(dim, bool):  # var(x, unbiased)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    axes = axes_of(dim, input.ndim)
    expect_float("a variance", input)
    return centered(input, axes), axes, float(builtins.max(0, count(input, axes) - correction))


@method()
@numpy_names
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, dividing by N - correction. The correction is 1 unless `unbiased` is False."""
    deviations, axes, freedom = _deviations(input, dim, unbiased, correction)
    result = backend.deviation(deviations._array, axes, freedom, squared=True)
    return record(
        "var",
        backend.reshape(result, reduced_shape(input.shape, axes, keepdim)),
        (deviations, _squares_rule, axes, deviations, freedom),
    )


@method()
@numpy_names
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    deviations, axes, freedom = _deviations(input, dim, unbiased, correction)
    result = backend.deviation(deviations._array, axes, freedom, squared=False)
    return record(
        "std",
        backend.reshape(result, reduced_shape(input.shape, axes, keepdim)),
        (deviations, _std_grad, axes, deviations, freedom, OUTPUT),
    )


def _std_grad(grad: Tensor, axes: Shape, deviations: Tensor, freedom: float, std: Tensor) -> Tensor:
    return _euclidean_grad(grad / freedom, axes, deviations, std)


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    return var(input, dim, unbiased, keepdim, correction=correction), mean(
        input, None if isinstance(dim, bool) else dim, keepdim
    )


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    return std(input, dim, unbiased, keepdim, correction=correction), mean(
        input, None if isinstance(dim, bool) else dim, keepdim
    )


def _truth(kind: int, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = () if dim in ((), []) else axes_of(dim, input.ndim)
    found = backend.reduce(kind, cast(input, dtypes.bool.dtype)._array, axes)
    result = wrap(backend.reshape(found, reduced_shape(input._array.shape, axes, keepdim)))
    return cast(result, dtypes.uint8.dtype) if input.dtype is dtypes.uint8 else result


@method()
@numpy_names
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(backend.SUM, input, dim, keepdim)


@method()
@numpy_names
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(backend.PRODUCT, input, dim, keepdim)


@method()
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return sum(input != 0, dim)
