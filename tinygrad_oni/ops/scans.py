"""Running sums and products. Their derivatives never divide, so zeros are safe at any order."""

from .. import backend, dtypes
from ..autograd.record import OUTPUT, record
from ..backend.shapes import reduced_shape
from ..registry import method, numpy_names
from ..tensor import Tensor
from .arguments import axis_of
from .in_place import in_place
from .layout import clone
from .pieces import cat, narrow
from .rearranging import flip
from .reductions import accumulator

__all__ = ["cumprod", "cumsum", "prod"]


@in_place(elementwise=False)
@method()
@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    x, axis = accumulator(input, dtype), axis_of(dim, input.ndim)
    return _running_sum(x, axis, False) if x.ndim else clone(x)


def _running_sum(x: Tensor, axis: int, backwards: bool) -> Tensor:
    return record(
        "cumsum", backend.running(backend.SUM, x._array, axis, backwards), (x, _running_sum, axis, not backwards)
    )


@in_place(elementwise=False)
@method()
@numpy_names
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    x, axis = accumulator(input, dtype), axis_of(dim, input.ndim)
    if not x.ndim:
        return clone(x)
    result = backend.running(backend.PRODUCT, x._array, axis)
    return record("cumprod", result, (x, _cumprod_grad, axis, x, OUTPUT))


def _shifted(x: Tensor, axis: int, steps: int, fill: float) -> Tensor:
    """out[i] = x[i - steps]."""
    size = x.shape[axis]
    gap = min(abs(steps), size)
    parts = [
        x.new_full((*x.shape[:axis], gap, *x.shape[axis + 1 :]), fill),
        narrow(x, axis, 0 if steps > 0 else gap, size - gap),
    ]
    return cat(parts if steps > 0 else parts[::-1], axis)


def _cumprod_grad(grad: Tensor, axis: int, x: Tensor, out: Tensor) -> Tensor:
    # Solves later[i] = grad[i] + x[i + 1] later[i + 1], doubling the distance that is covered each time.
    later, factor, distance = grad, _shifted(x, axis, -1, 0), 1
    while distance < x.shape[axis]:
        later = later + factor * _shifted(later, axis, -distance, 0)
        factor, distance = factor * _shifted(factor, axis, -distance, 0), 2 * distance
    return later * _shifted(out, axis, 1, 1)


@method()
@numpy_names
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None
) -> Tensor:
    x = accumulator(input, dtype)
    if dim is None or not x.ndim:
        return prod(x.reshape(-1), dim or 0, dtype=x.dtype)
    axis = axis_of(dim, x.ndim)
    result = backend.reshape(
        backend.reduce(backend.PRODUCT, x._array, (axis,)), reduced_shape(x._array.shape, (axis,), keepdim)
    )
    return record("prod", result, (x, _prod_grad, axis, x))


def _prod_grad(grad: Tensor, axis: int, x: Tensor) -> Tensor:
    before, after = (
        _shifted(cumprod(x, axis), axis, 1, 1),
        flip(_shifted(cumprod(flip(x, axis), axis), axis, 1, 1), axis),
    )
    return before * after * (grad if grad.ndim == x.ndim else grad.unsqueeze(axis))
