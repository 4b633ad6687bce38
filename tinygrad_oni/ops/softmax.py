"""Softmax and its relatives, which stay finite for any finite input."""

from typing import Any

from .. import backend, dtypes
from ..autograd.record import OUTPUT, record
from ..backend.shapes import reduced_shape
from ..registry import method, numpy_names
from ..tensor import Tensor
from .arguments import Dims, axes_of, axis_of, expect_float
from .casting import as_float, cast
from .extremes import amax
from .pointwise import FusedRows
from .reductions import count, sum

__all__ = ["log_softmax", "logsumexp", "softmax"]


def softmax_of(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - xp.max(x))
    return weights * (1 / xp.sum(weights))


def _log_softmax_of(xp: Any, x: Any) -> Any:
    shifted = x - xp.max(x)
    return shifted - xp.log(xp.sum(xp.exp(shifted)))


_softmax = FusedRows(softmax_of), FusedRows(lambda xp, out, grad: out * (grad - xp.sum(grad * out)))
_log_softmax = FusedRows(_log_softmax_of), FusedRows(lambda xp, out, grad: grad - xp.exp(out) * xp.sum(grad))


def _along(name: str, formulas: tuple[FusedRows, FusedRows], x: Tensor, dim: int) -> Tensor:
    expect_float(name, x)
    array = x._array
    axis = axis_of(dim, array.ndim)
    if axis == array.ndim - 1:
        result = backend.evaluate_rows(formulas[0].kernel, [array])[0]
    else:
        rows = backend.swap_axes(backend.reshape(array, array.shape or (1,)), axis, -1)
        result = backend.swap_axes(backend.evaluate_rows(formulas[0].kernel, [rows])[0], axis, -1)
        result = backend.reshape(result, array.shape)
    return record(name, result, (x, _gradient, formulas[1], axis, OUTPUT))


def _gradient(grad: Tensor, formula: FusedRows, axis: int, out: Tensor) -> Tensor:
    if axis == out.ndim - 1:
        return formula(out, grad)[0]
    if not out.ndim:
        return formula(out[None], grad[None])[0][0]
    return formula(out.transpose(axis, -1), grad.transpose(axis, -1))[0].transpose(axis, -1)


@method()
@numpy_names
def softmax(input: Tensor, dim: int, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    return _along("softmax", _softmax, input if dtype is None else cast(input, dtypes.to_numpy(dtype)), dim)


@method()
@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: dtypes.DTypeLike | None = None) -> Tensor:
    return _along("log_softmax", _log_softmax, input if dtype is None else cast(input, dtypes.to_numpy(dtype)), dim)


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
