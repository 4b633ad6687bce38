"""Largest and smallest elements, and sorting."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import backend
from ..autograd.record import OUTPUT, record
from ..backend.types import Array, Shape
from ..tensor import Tensor, wrap
from .arguments import Dims, axes_of, axis_of
from .casting import cast, clone
from .gather import key_along
from .indexing import picked
from .pieces import along
from .reductions import count, reduced_shape, spread_over
from .registry import method, numpy_names
from .selection import maximum, minimum

__all__ = ["amax", "amin", "argmax", "argmin", "argsort", "max", "min", "sort", "topk"]

SMALLEST_QUICKSORTED = 1000
SMALLEST_SHARED = 1 << 16  # from which threads search a strided array sooner than NumPy, which copies it alone
WIDEST_SHARED = 2**23  # float32 can number twice as many columns


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _check_not_empty(name: str, x: Tensor, axes: Shape) -> None:
    if not count(x, axes):
        raise IndexError(f"{name} of no elements is undefined, but got shape {x.shape}")


def _extreme(name: str, kind: int, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = axes_of(dim, x.ndim)
    _check_not_empty(name, x, axes)
    result = backend.reduce(kind, x._array, axes).reshape(reduced_shape(x._array.shape, axes, keepdim))
    return record(name, result, (x, _extreme_grad, axes, x, OUTPUT))


def _extreme_grad(grad: Tensor, axes: Shape, x: Tensor, out: Tensor) -> Tensor:
    shape = x._array.shape
    winners = cast((x == spread_over(out, axes, shape)) | x.isnan(), grad._array.dtype)
    return winners * spread_over(grad / winners.sum(axes).reshape(grad.shape), axes, shape)


@method()
@numpy_names
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest values. Ties share the gradient."""
    return _extreme("amax", backend.LARGEST, input, dim, keepdim)


@method()
@numpy_names
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest values. Ties share the gradient."""
    return _extreme("amin", backend.SMALLEST, input, dim, keepdim)


def _first_peak(xp: Any, x: Any, columns: Any, width: Any, sign: Any) -> Any:
    """The column of the first NaN, or else the width plus that of the first largest element."""
    x = sign * x
    return -xp.max(xp.where(x != x, -columns, xp.where(x == xp.max(x), -columns - width, -math.inf)))


_first_peaks = backend.RowFormula(_first_peak, (backend.PER_ROW,))


def _position(finder: Any, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    axes = axes_of(dim, x.ndim)
    _check_not_empty(finder.__name__, x, axes)
    array, width = x._array, x._array.shape[-1] if axes == (x.ndim - 1,) else math.inf
    if (
        array.size >= SMALLEST_SHARED
        and array.dtype.kind == "f"
        and width <= WIDEST_SHARED
        and not array.flags.c_contiguous
    ):
        operands = array, np.arange(width, dtype=array.dtype), float(width), 1.0 if finder is np.argmax else -1.0
        found = backend.evaluate_rows(_first_peaks, operands)[0].astype(np.intp) % int(width)
        return wrap(found if keepdim else found.squeeze(-1))
    return wrap(np.array(finder(array, None if dim is None or not axes else axes[0], keepdims=keepdim)))


@method()
@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(np.argmax, input, dim, keepdim)


@method()
@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(np.argmin, input, dim, keepdim)


def _taken(x: Tensor, dim: int, indices: Array, keepdim: bool = True) -> ValuesAndIndices:
    if not x.ndim:
        return ValuesAndIndices(clone(x), wrap(np.array(0)))
    axis = axis_of(dim, x.ndim)
    key = key_along(axis, indices)
    if not keepdim:
        key, indices = tuple(part.squeeze(axis) for part in key), indices.squeeze(axis)
    return ValuesAndIndices(picked(x, backend.Distinct(key)), wrap(indices.copy()))


@method()
@numpy_names
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element; or with `dim` the values and their first indices; or with a tensor, `maximum`."""
    if dim is None or isinstance(dim, Tensor):
        return amax(input) if dim is None else maximum(input, dim)
    return _taken(input, dim, argmax(input, dim, keepdim=True)._array, keepdim)


@method()
@numpy_names
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest element; or with `dim` the values and their first indices; or with a tensor, `minimum`."""
    if dim is None or isinstance(dim, Tensor):
        return amin(input) if dim is None else minimum(input, dim)
    return _taken(input, dim, argmin(input, dim, keepdim=True)._array, keepdim)


def _order_by_keys(rows: Array) -> Array:
    """NumPy sorts plain integers fastest by far, so each value's leading bits and its position are packed into one."""
    keys = np.fmin(rows, np.inf, dtype=np.float64, order="C")
    keys = np.add(keys, 0.0, keys).view(np.int64)  # now NaN ties with infinity, and -0 with 0
    position_bits = (rows.shape[-1] - 1).bit_length()
    keys ^= (keys >> 63) & (2**63 - 1)  # the bits of negative floats count the other way
    keys &= -1 << position_bits
    keys |= np.arange(rows.shape[-1])
    keys.sort()
    order: Array = keys & ((1 << position_bits) - 1)
    keys >>= position_bits
    tied = (keys[..., 1:] == keys[..., :-1]).any(-1)
    nearly = order[tied]  # what is nearly in order, a stable sort finishes in one pass
    order[tied] = np.take_along_axis(nearly, np.take_along_axis(rows[tied], nearly, -1).argsort(kind="stable"), -1)
    return order


def _order(x: Tensor, dim: int, descending: bool) -> Array:
    """A stable order, in which NaN is the largest value."""
    axis, array = axis_of(dim, x.ndim), np.atleast_1d(x._array)
    rows = array.swapaxes(axis, -1)[..., :: -1 if descending else 1]
    order = rows.argsort(kind="stable") if rows.size < SMALLEST_QUICKSORTED else _order_by_keys(rows)
    result: Array = (rows.shape[-1] - 1 - order[..., ::-1] if descending else order).swapaxes(axis, -1)
    return result


@method()
@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> ValuesAndIndices:
    """The sort is stable whether or not that is asked for."""
    return _taken(input, dim, _order(input, dim, descending))


@method()
@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Tensor:
    return wrap(_order(input, dim, descending).reshape(input.shape).copy())


@method()
@numpy_names
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The k largest or smallest elements, in order whether or not that is asked for."""
    axis = axis_of(dim, input.ndim)
    if not 0 <= k <= (input.shape or (1,))[axis]:
        raise RuntimeError(f"cannot take {k} elements along dimension {dim} of shape {input.shape}")
    return _taken(input, dim, _order(input, dim, largest)[along(axis, slice(k))])
