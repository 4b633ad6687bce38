"""Diagonals and triangles of matrices."""

import operator

from .. import backend
from ..arrays import positions
from ..autograd.aliasing import record_view
from ..autograd.record import record
from ..backend.types import Array, Elementary, Shape
from ..registry import method
from ..tensor import Tensor, wrap
from .arguments import axis_of
from .in_place import in_place
from .layout import clone
from .selection import masked_fill

__all__ = ["diag", "diag_embed", "diagonal", "trace", "tril", "triu"]


def _diagonal_of(array: Array, place: tuple[int, int, int]) -> Array:
    """The place is an offset and two axes."""
    shape, strides, (offset, down, across) = array.shape, array.strides, place
    row, column = max(-offset, 0), max(offset, 0)
    length = max(0, min(shape[down] - row, shape[across] - column))
    others = [axis for axis in range(array.ndim) if axis not in (down % array.ndim, across % array.ndim)]
    return backend.restride(
        array,
        (*[shape[axis] for axis in others], length),
        (*[strides[axis] for axis in others], strides[down] + strides[across]),
        row * strides[down] + column * strides[across] if length and array.size else 0,
    )


@method()
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view, with the diagonal as its last dimension. A positive offset is above the main one."""
    array, place = input._shared_array(), (offset, axis_of(dim1, input.ndim), axis_of(dim2, input.ndim))
    if place[1] == place[2]:
        raise RuntimeError(f"a diagonal needs two different dimensions, but got {dim1} and {dim2}")
    return record_view("diagonal", input, _diagonal_of(array, place), _on_diagonal, array.shape, place)


def _on_diagonal(values: Tensor, shape: Shape, place: tuple[int, int, int]) -> Tensor:
    result = backend.full(shape, 0, values._array.dtype)
    backend.assign(_diagonal_of(result, place), values._array)
    return record("diag_embed", result, (values, diagonal, *place))


@method()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last dimension on a diagonal, and zeros elsewhere."""
    side = input.shape[-1] + abs(offset)
    matrices = _on_diagonal(input, (*input.shape[:-1], side, side), (offset, -2, -1))
    return matrices if (dim1, dim2) == (-2, -1) else matrices.movedim((-2, -1), (dim1, dim2))


@method()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix from a vector, or a copy of a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag needs a vector or a matrix, but got shape {input.shape}")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(input.diagonal(diagonal))


@method()
def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise RuntimeError(f"trace needs a matrix, but got shape {input.shape}")
    return diagonal(input).sum()


def _beyond(input: Tensor, diagonal: int, side: Elementary) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"a triangle needs at least 2 dimensions, but got shape {input.shape}")
    rows, columns = positions(input._array.shape[-2:])
    return wrap(backend.apply(side, columns, backend.apply("add", rows, operator.index(diagonal))))


@in_place(elementwise=False)
@method()
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros above that diagonal."""
    return masked_fill(input, _beyond(input, diagonal, "greater"), 0)


@in_place(elementwise=False)
@method()
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros below that diagonal."""
    return masked_fill(input, _beyond(input, diagonal, "less"), 0)
