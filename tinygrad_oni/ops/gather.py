"""Reading and writing along one dimension at a tensor of indices."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Literal, overload

from .. import backend
from ..arrays import positions, transposed
from ..backend.types import INDEX, Array, Key
from ..registry import method, numpy_names
from ..tensor import Tensor, wrap
from .arguments import axis_of, expect_choice, expect_tensors
from .comparison import as_mask
from .indexing import add_at, picked, put, sliced
from .layout import clone
from .promotion import Operand, as_operand, as_tensor_of
from .views import broadcast_tensors, reshape

__all__ = [
    "gather",
    "index_add",
    "index_select",
    "masked_select",
    "nonzero",
    "scatter",
    "scatter_add",
    "take_along_dim",
]


def checked_indices(name: str, index: Tensor, size: int) -> Array:
    """A copy of the indices, which must lie in range(size)."""
    expect_tensors(name, index)
    array = index._array
    if array.dtype.kind != "i" and array.size:
        raise RuntimeError(f"{name} needs an integer tensor of indices, but got {index.dtype}")
    indices = backend.copy(array, INDEX)
    backend.check_range(indices, 0, size - 1, IndexError, name + ": index {value} is out of range for size {size}")
    return indices


def _at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else reshape(x, 1)


def key_along(axis: int, indices: Array) -> Key:
    """The index that takes `indices` along one axis, and each element's own position along the others."""
    grid = positions(indices.shape)
    grid[axis] = indices
    return backend.Distinct(grid) if indices.shape[axis] == 1 else tuple(grid)


def _gather_key(name: str, x: Tensor, dim: int, index: Tensor) -> Key:
    shape, axis = x._array.shape, axis_of(dim, x.ndim)
    indices = checked_indices(name, index, shape[axis])
    if not indices.size:
        return (indices,) * x.ndim
    indices, others = backend.reshape(indices, indices.shape or (1,)), (*shape[:axis], math.inf, *shape[axis + 1 :])
    if indices.ndim != len(shape) or any(map(operator.gt, indices.shape, others)):
        raise RuntimeError(
            f"{name}: an index of shape {index.shape} does not fit shape {x.shape} along dimension {dim}"
        )
    return key_along(axis, indices)


@method()
@numpy_names
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[i, index[i, j]], for dim 1."""
    x = _at_least_1d(input)
    result = picked(x, _gather_key("gather", x, dim, index))
    return result if index.ndim else reshape(result, ())


@method()
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return gather(input.reshape(-1), 0, indices.reshape(-1))
    axis = axis_of(dim, input.ndim)
    sizes = [-1 if other == axis else max(pair) for other, pair in enumerate(zip(input.shape, indices.shape))]
    return gather(input.expand(sizes), axis, indices.expand(sizes))


def _scattered_values(name: str, x: Tensor, index: Tensor, src: Operand) -> Tensor:
    if not isinstance(src, Tensor):
        return as_tensor_of(as_operand(src), x._array.dtype)
    src, shape = _at_least_1d(src), index.shape or (1,)
    if not index.numel():
        return reshape(sliced(src, (slice(0),)), shape)
    if src.dtype != x.dtype or src.ndim != len(shape) or any(have < need for have, need in zip(src.shape, shape)):
        raise RuntimeError(
            f"{name}: a {src.dtype} source of shape {src.shape} does not fit a {x.dtype} index of {shape}"
        )
    return sliced(src, tuple(map(slice, shape)))


def _on_a_copy(write: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of an in-place op that leaves its input alone."""

    @functools.wraps(write, assigned=())
    def op(input: Tensor, *arguments: Any, **options: Any) -> Tensor:
        return write(clone(input), *arguments, **options)

    op.__name__ = op.__qualname__ = write.__name__.removesuffix("_")
    op.__doc__ = f"`{write.__name__}` on a copy."
    return method()(op)


@method()
def scatter_(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """input[i, index[i, j]] = src[i, j], for dim 1. With reduce="add", the values are added."""
    expect_choice("reduce", reduce, None, "add")
    x = _at_least_1d(input)
    key, values = (
        _gather_key("scatter", x, dim, index),
        _scattered_values("scatter", x, index, value if src is None else src),
    )
    add_at(x, key, values.expand(index.shape or 1)) if reduce else put(x, key, values)
    return input


@method()
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return scatter_(input, dim, index, src, reduce="add")


scatter, scatter_add = _on_a_copy(scatter_), _on_a_copy(scatter_add_)


def _select_key(name: str, x: Tensor, dim: int, index: Tensor) -> Key:
    axis = axis_of(dim, x.ndim)
    if index.ndim > 1:
        raise IndexError(f"{name} needs a vector of indices, but got shape {index.shape}")
    return (*[slice(None)] * axis, backend.reshape(checked_indices(name, index, x.shape[axis]), (-1,)))


@method()
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    x = _at_least_1d(input)
    result = picked(x, _select_key("index_select", x, dim, index))
    return result if input.ndim else reshape(result, ())


@method()
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Add alpha * source[i] to input[index[i]], for dim 0."""
    x, values = _at_least_1d(input), _at_least_1d(source)
    key = _select_key("index_add", x, dim, index)
    expected = (*x.shape[: len(key) - 1], index.numel(), *x.shape[len(key) :])
    if values.shape != expected or values.dtype != x.dtype:
        raise RuntimeError(
            f"index_add needs a {x.dtype} source of shape {expected}, but got {values.dtype} {values.shape}"
        )
    add_at(x, key, values if alpha == 1 else values.new_zeros(()).add(values, alpha=alpha))
    return input


index_add = _on_a_copy(index_add_)


@method()
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast_tensors(input, as_mask(mask))
    return picked(x, (backend.row_major_copy(mask._array),))


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@method()
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero: one row each, or with `as_tuple` one vector per dimension."""
    if as_tuple:
        rows = backend.nonzero(backend.reshape(input._array, input._array.shape or (1,)))
        return tuple(wrap(backend.row_major_copy(column)) for column in backend.unstack(transposed(rows)))
    return wrap(backend.nonzero(input._array))
