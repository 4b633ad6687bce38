"""Largest and smallest elements, and sorting."""

from typing import Any, NamedTuple, overload

from .. import backend
from ..autograd.broadcasting import spread_over
from ..autograd.record import OUTPUT, record
from ..backend.shapes import reduced_shape
from ..backend.types import INDEX, Array, Shape
from ..registry import method, numpy_names
from ..tensor import Tensor, wrap
from .arguments import Dims, axes_of, axis_of
from .casting import cast
from .gather import key_along
from .indexing import picked
from .layout import clone
from .pieces import along
from .reductions import count
from .selection import maximum, minimum

__all__ = ["amax", "amin", "argmax", "argmin", "argsort", "max", "min", "sort", "topk"]


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _check_not_empty(name: str, x: Tensor, axes: Shape) -> None:
    if not count(x, axes):
        raise IndexError(f"{name} of no elements is undefined, but got shape {x.shape}")


def _extreme(name: str, kind: int, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = axes_of(dim, x.ndim)
    _check_not_empty(name, x, axes)
    result = backend.reshape(backend.reduce(kind, x._array, axes), reduced_shape(x._array.shape, axes, keepdim))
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


def _position(name: str, kind: int, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    array, axes = x._array, axes_of(dim, x.ndim)
    _check_not_empty(name, x, axes)
    rows, axis = (array, axes[0]) if len(axes) == 1 else (backend.reshape(array, (array.size,)), 0)
    return wrap(backend.reshape(backend.position(kind, rows, axis), reduced_shape(array.shape, axes, keepdim)))


@method()
@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmax", backend.LARGEST, input, dim, keepdim)


@method()
@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmin", backend.SMALLEST, input, dim, keepdim)


def _taken(x: Tensor, dim: int, indices: Array, keepdim: bool = True) -> ValuesAndIndices:
    if not x.ndim:
        return ValuesAndIndices(clone(x), wrap(backend.full((), 0, INDEX)))
    axis = axis_of(dim, x.ndim)
    key = key_along(axis, indices)
    if not keepdim:
        key = tuple(backend.sliced(part, along(axis, 0)) for part in key)
    return ValuesAndIndices(picked(x, backend.Distinct(key)), wrap(backend.row_major_copy(key[axis])))


@overload
def max(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@method()
@numpy_names
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element; or with `dim` the values and their first indices; or with a tensor, `maximum`."""
    if dim is None or isinstance(dim, Tensor):
        return amax(input) if dim is None else maximum(input, dim)
    return _taken(input, dim, argmax(input, dim, keepdim=True)._array, keepdim)


@overload
def min(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@method()
@numpy_names
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest element; or with `dim` the values and their first indices; or with a tensor, `minimum`."""
    if dim is None or isinstance(dim, Tensor):
        return amin(input) if dim is None else minimum(input, dim)
    return _taken(input, dim, argmin(input, dim, keepdim=True)._array, keepdim)


def _order(x: Tensor, dim: int, descending: bool) -> Array:
    return backend.sorting_order(backend.reshape(x._array, x._array.shape or (1,)), axis_of(dim, x.ndim), descending)


@method()
@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> ValuesAndIndices:
    """The sort is stable whether or not that is asked for."""
    return _taken(input, dim, _order(input, dim, descending))


@method()
@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Tensor:
    return wrap(backend.row_major_copy(backend.reshape(_order(input, dim, descending), input._array.shape)))


@method()
@numpy_names
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The k largest or smallest elements, in order whether or not that is asked for."""
    axis = axis_of(dim, input.ndim)
    if not 0 <= k <= (input.shape or (1,))[axis]:
        raise RuntimeError(f"cannot take {k} elements along dimension {dim} of shape {input.shape}")
    return _taken(input, dim, backend.sliced(_order(input, dim, largest), along(axis, slice(k))))
