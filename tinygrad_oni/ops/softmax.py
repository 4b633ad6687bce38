"""Softmax and its relatives, which stay finite for any finite input."""

from .. import backend, dtypes
from ..autograd.record import OUTPUT, record
from ..backend.types import Array
from ..tensor import Tensor
from .arguments import Dims, axes_of, axis_of, expect_float
from .casting import as_float, cast
from .extremes import amax
from .pointwise import Fused
from .reductions import count, dot_over, reduced_shape, sum, sum_over
from .registry import method, numpy_names

__all__ = ["log_softmax", "logsumexp", "softmax"]

_softmax_grad = Fused(lambda xp, grad, out, expected: out * (grad - expected))
_log_softmax_grad = Fused(lambda xp, grad, out, total: grad - xp.exp(out) * total)


def _forward(input: Tensor, dim: int, dtype: dtypes.DTypeLike | None, log: bool) -> tuple[Tensor, Array, int]:
    x = input if dtype is None else cast(input, dtypes.to_numpy(dtype))
    expect_float("log_softmax" if log else "softmax", x)
    array = x._array
    axis = axis_of(dim, array.ndim)
    result = (
        backend.softmax(array, axis, log=log) if array.ndim else backend.softmax(array[None], 0, log=log).reshape(())
    )
    return x, result, axis


def _softmax_rule(grad: Tensor, axis: int, out: Tensor) -> Tensor:
    axes = (axis,) if out._array.ndim else ()
    return _softmax_grad(grad, out, dot_over(grad, out, axes, reduced_shape(out._array.shape, axes, keepdim=True)))


def _log_softmax_rule(grad: Tensor, axis: int, out: Tensor) -> Tensor:
    axes = (axis,) if out._array.ndim else ()
    return _log_softmax_grad(grad, out, sum_over(grad, axes, reduced_shape(out._array.shape, axes, keepdim=True)))


@method()
@numpy_names
def softmax(input: Tensor, dim: int, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    x, result, axis = _forward(input, dim, dtype, log=False)
    return record("softmax", result, (x, _softmax_rule, axis, OUTPUT))


@method()
@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    x, result, axis = _forward(input, dim, dtype, log=True)
    return record("log_softmax", result, (x, _log_softmax_rule, axis, OUTPUT))


@method()
@numpy_names
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    x = as_float(input)
    axes = axes_of(dim, x.ndim)
    if not count(x, axes):
        return sum(x, axes, keepdim).log()
    peak = amax(x.detach(), axes, keepdim=True).nan_to_num(0, 0, 0)
    return sum((x - peak).exp(), axes, keepdim).log() + peak.reshape(reduced_shape(x.shape, axes, keepdim))
