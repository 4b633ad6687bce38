"""Ops that give another view of the same memory."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .. import backend
from ..autograd.aliasing import record_view
from ..autograd.mode import enable_grad
from ..autograd.node import is_leaf
from ..autograd.record import identity, record
from ..backend.types import Shape
from ..registry import attribute, method, numpy_names
from ..tensor import Tensor
from .arguments import Dims, axes_of, axis_of, integers

__all__ = [
    "broadcast_tensors", "broadcast_to", "flatten", "movedim", "permute", "reshape", "squeeze", "swapaxes", "t",
    "transpose", "unflatten", "unsqueeze",
]  # fmt: skip


def _resolve(shape: Shape, size: int) -> Shape:
    """The shape with its -1 worked out."""
    known = math.prod([length for length in shape if length != -1])
    resolved = tuple([size // known if length == -1 else length for length in shape]) if known else shape
    if shape.count(-1) > 1 or min(resolved, default=0) < 0 or math.prod(resolved) != size:
        raise RuntimeError(f"shape {shape} is invalid for a tensor of {size} elements")
    return resolved


def _reshaped(input: Tensor, shape: Shape, may_copy: bool) -> Tensor:
    array = input._shared_array()
    try:
        shape = shape if min(shape or (0,)) >= -1 and array.size else _resolve(shape, array.size)
        viewed = backend.reshape(array, shape, copy=False)
    except ValueError, OverflowError:
        shape = _resolve(shape, array.size)
        if not may_copy:
            raise RuntimeError(
                f"a tensor of shape {array.shape} with these strides cannot be viewed as {shape}: use reshape()"
            ) from None
        return record("reshape", backend.reshape(backend.row_major_copy(array), shape), (input, reshape, array.shape))
    return record_view("reshape", input, viewed, reshape, array.shape)


@method()
def reshape(input: Tensor, shape: int | Sequence[int], *more: int) -> Tensor:
    """The same elements in another shape: a view if the strides allow it, else a copy."""
    return _reshaped(input, integers((shape, *more)), may_copy=True)


@method()
def view(self: Tensor, *shape: Any) -> Tensor:
    """`reshape` that never copies."""
    return _reshaped(self, integers(shape), may_copy=False)


@method()
def view_as(self: Tensor, other: Tensor) -> Tensor:
    return view(self, other.shape)


@method()
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return reshape(self, other.shape)


@method()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input._array.shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape)) + 1
    if start >= end:
        raise RuntimeError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}")
    return reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


@method()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    shape, axis = input._array.shape, axis_of(dim, input.ndim)
    return view(input, shape[:axis] + _resolve(integers((sizes,)), shape[axis]) + shape[axis + 1 :])


@method()
@numpy_names
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    axes = () if dim in ((), []) else axes_of(dim, input.ndim)
    return view(input, [size for axis, size in enumerate(input._array.shape) if size != 1 or axis not in axes])


@method()
@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    shape, axis = input._array.shape, axis_of(dim, input.ndim + 1)
    return view(input, (*shape[:axis], 1, *shape[axis:]))


def _add_in_place_view(op: Any) -> None:
    @functools.wraps(op, assigned=())  # for its signature
    def reinterpret(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
        if is_leaf(self._node):
            raise RuntimeError(f"{op.__name__}_ cannot change a leaf that requires grad: use {op.__name__}()")
        viewed = enable_grad()(op)(self, *arguments, **options)  # even under no_grad, the node must follow the shape
        self._array, self._node, self._grad = viewed._array, viewed._node, None
        self._own_storage().mark_written()
        return self

    method(f"{op.__name__}_")(reinterpret)


@method()
def permute(input: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    order = [axis_of(dim, input.ndim) for dim in integers((dims, *more))]
    if sorted(order) != list(range(input.ndim)):
        raise RuntimeError(f"{integers((dims, *more))} is not an order of the dimensions of shape {input.shape}")
    viewed = backend.permute(input._shared_array(), order)
    return record_view("permute", input, viewed, permute, backend.inverse_order(order))


@method("transpose", "swapaxes")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    array = input._shared_array()
    axes = axis_of(dim0, array.ndim), axis_of(dim1, array.ndim)
    viewed = backend.swap_axes(array, *axes) if array.ndim else backend.reshape(array, ())
    return record_view("transpose", input, viewed, transpose, *axes)


swapaxes = transpose


@method()
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() is for tensors with at most 2 dimensions, but got shape {input.shape}")
    return transpose(input, 0, -1)


@attribute("T")
def _reversed_axes(self: Tensor) -> Tensor:
    return permute(self, list(reversed(range(self.ndim))))


@attribute("mT")
def _matrix_transpose(self: Tensor) -> Tensor:
    if self.ndim == 1:
        raise RuntimeError("mT is for matrices, but this tensor has 1 dimension")
    return transpose(self, -2 if self.ndim else 0, -1)


@method("movedim", "moveaxis")
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    sources, targets = ([axis_of(dim, input.ndim) for dim in integers((dims,))] for dims in (source, destination))
    if not len(set(sources)) == len(set(targets)) == len(sources) == len(targets):
        raise RuntimeError(f"movedim needs equally many distinct dimensions, but got {source} and {destination}")
    moved, rest = dict(zip(targets, sources)), (axis for axis in range(input.ndim) if axis not in sources)
    return permute(input, [moved[axis] if axis in moved else next(rest) for axis in range(input.ndim)])


@method()
def expand(self: Tensor, *sizes: Any) -> Tensor:
    """Repeat along dimensions of size 1, without copying. A size of -1 keeps that dimension."""
    array, shape = self._shared_array(), integers(sizes)
    added = len(shape) - array.ndim
    kept = [size if wanted == -1 else wanted for size, wanted in zip(array.shape, shape[max(added, 0) :])]
    target = (*shape[: max(added, 0)], *kept)
    if (
        added < 0
        or min(target, default=0) < 0
        or any(size not in (1, wanted) for size, wanted in zip(array.shape, kept))
    ):
        raise RuntimeError(f"a tensor of shape {array.shape} cannot be expanded to {shape}")
    return record_view("expand", self, backend.expand(array, target), identity)


@method()
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return expand(self, other.shape)


@method()
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return expand(input, size)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = backend.broadcast_shape(*[tensor._array.shape for tensor in tensors])
    return tuple(expand(tensor, shape) for tensor in tensors)


for _op in (squeeze, unsqueeze, transpose, t):
    _add_in_place_view(_op)
