"""Aliases of another class, and what `copy` and `pickle` do with a tensor."""

import copy
from typing import Any

from .. import backend
from ..autograd.aliasing import record_view
from ..autograd.node import Storage
from ..autograd.record import identity
from ..backend.shapes import byte_span
from ..backend.types import Array, NDArray
from ..conversion import shared, to_array
from ..registry import method
from ..tensor import Tensor, wrap


@method()
def as_subclass[Kind: Tensor](self: Tensor, cls: type[Kind]) -> Kind:
    """A view of the whole tensor, as an instance of that class."""
    alias: Any = record_view("alias", self, self._shared_array(), identity)
    alias.__class__ = cls
    return alias  # type: ignore[no-any-return]


def _rebuild(kind: type[Tensor], array: NDArray, requires_grad: bool) -> Tensor:
    memory = shared(array)
    tensor = wrap(to_array(array) if memory is None else memory).requires_grad_(requires_grad)
    tensor.__class__ = kind
    return tensor


def _attributes(tensor: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name != "_frozen_leaf"}


@method("__reduce__")
def _reduce(self: Tensor) -> tuple[Any, ...]:
    # Pickle would give all tensors on one array object the same array again, but with no common Storage.
    return _rebuild, (type(self), backend.to_numpy(self._array), self.requires_grad), _attributes(self) or None


@method("__copy__")
def _shallow_copy(self: Tensor) -> Tensor:
    twin = Tensor._make_subclass(type(self), self, self.requires_grad)
    vars(twin).update(_attributes(self))
    return twin


@method("__deepcopy__")
def _deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not self.is_leaf:
        raise RuntimeError("only a leaf tensor can be deep-copied: use clone() or detach() on a computed one")
    data = wrap(backend.row_major_copy(self._array)) if self._is_copied_alone else _on_copied_memory(self, memo)
    twin = memo[id(self)] = Tensor._make_subclass(type(self), data, self.requires_grad)
    twin._grad = None if self._grad is None else _on_copied_memory(self._grad, memo)
    vars(twin).update(copy.deepcopy(_attributes(self), memo))
    return twin


def _on_copied_memory(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    """Tensors that share memory, and are copied together, share the copy."""
    storage = tensor._storage
    if storage is None or storage.whole is None or not backend.may_overlap(tensor._array, storage.whole):
        return wrap(backend.row_major_copy(tensor._array))
    if id(storage) not in memo:
        memo[id(storage)] = Storage(), storage  # the original must live as long as its id is a key
        memo[id(storage)][0].whole = _copy_with_strides(storage.whole)
    copied = memo[id(storage)][0]
    offset = backend.address(tensor._array) - backend.address(storage.whole)
    twin = wrap(backend.restride(copied.whole, tensor._array.shape, tensor._array.strides, offset))
    twin._storage = copied
    return twin


def _copy_with_strides(array: Array) -> Array:
    before, length = byte_span(array)
    memory = backend.empty((length // array.dtype.itemsize,), array.dtype)
    twin = backend.restride(memory, array.shape, array.strides, before)
    backend.assign(twin, array)
    return twin
