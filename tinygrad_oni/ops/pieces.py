"""Cutting tensors into views, and joining tensors together."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from .. import backend, dtypes
from ..autograd.record import record
from ..backend.types import Key
from ..registry import method, numpy_names
from ..tensor import Tensor
from .arguments import axis_of, expect_tensors
from .casting import cast
from .indexing import sliced
from .views import unsqueeze

__all__ = ["cat", "chunk", "concat", "concatenate", "hstack", "narrow", "select", "split", "stack", "unbind", "vstack"]


def along(axis: int, item: Any) -> Key:
    """The index that applies `item` to one axis."""
    return (*[slice(None)] * axis, item, ...)


def _axis_and_size(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    if not input.ndim:
        raise IndexError(f"{name} cannot be applied to a 0-d tensor")
    axis = axis_of(dim, input.ndim)
    return axis, input._array.shape[axis]


@method()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    return sliced(input, along(_axis_and_size("select", input, dim)[0], operator.index(index)))


@method()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    axis, size = _axis_and_size("narrow", input, dim)
    first = operator.index(start) + (size if start < 0 else 0)
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"{length} elements from {start} do not fit in dimension {dim} of shape {input.shape}")
    return sliced(input, along(axis, slice(first, first + length)))


def _consecutive(axis: int, sizes: Sequence[int]) -> list[Key]:
    return [along(axis, slice(end - size, end)) for size, end in zip(sizes, itertools.accumulate(sizes))]


@method()
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces of one size, of which the last may be shorter, or of the listed sizes."""
    axis, size = _axis_and_size("split", tensor, dim)
    sizes = split_size_or_sections
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, size - start) for start in range(0, size, sizes)] if sizes > 0 and size else [0]
    if sum(sizes) != size or min(sizes, default=0) < 0:
        raise RuntimeError(f"cannot split dimension {dim} of shape {tensor.shape} by {split_size_or_sections}")
    return tuple(sliced(tensor, key) for key in _consecutive(axis, sizes))


@method()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces of equal size, of which the last may be shorter."""
    if chunks < 1:
        raise RuntimeError(f"chunk needs a positive number of chunks, but got {chunks}")
    size = _axis_and_size("chunk", input, dim)[1]
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@method()
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    axis, size = _axis_and_size("unbind", input, dim)
    return tuple(sliced(input, along(axis, index)) for index in range(size))


@method("__iter__")
def _iterate(self: Tensor) -> Iterator[Tensor]:
    return (sliced(self, (index, ...)) for index in range(len(self)))


@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing dimension."""
    if isinstance(tensors, Tensor) or not tensors:
        raise ValueError("cat needs a non-empty list of tensors")
    expect_tensors("cat", *tensors)
    dtype = functools.reduce(dtypes.promote, [x._array.dtype for x in tensors])
    # `tensor([])` joins with any shape, so that a result can be grown from it.
    parts = [cast(x, dtype) for x in tensors if x._array.shape != (0,)] or [cast(x, dtype) for x in tensors]
    axis = _axis_and_size("cat", parts[0], dim)[0]
    shapes = [x._array.shape for x in parts]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise RuntimeError(f"cannot join shapes {', '.join(map(str, dict.fromkeys(shapes)))} along dimension {dim}")
    sizes = [shape[axis] for shape in shapes]
    result = backend.empty((*shapes[0][:axis], sum(sizes), *shapes[0][axis + 1 :]), dtype)
    keys = _consecutive(axis, sizes)
    for part, key in zip(parts, keys):
        backend.assign(backend.sliced(result, key), part._array)
    return record("cat", result, *[(part, sliced, key) for part, key in zip(parts, keys)])


concat = concatenate = cat


@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new dimension."""
    expect_tensors("stack", *tensors)
    if len(shapes := dict.fromkeys(x._array.shape for x in tensors)) != 1:
        raise RuntimeError(f"stack needs one or more tensors of one shape, but got shapes {list(shapes)}")
    return cat([unsqueeze(x, dim) for x in tensors], dim)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x.reshape(1, -1) if x.ndim < 2 else x for x in tensors])


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x.reshape(-1) if x.ndim < 1 else x for x in tensors], 1 if tensors[0].ndim > 1 else 0)
