"""`tensor[index]`, for reading and for writing."""

import operator
from typing import Any

from .. import backend
from ..arrays import value_of
from ..autograd.aliasing import check_writable, record_view, record_write
from ..autograd.mode import state
from ..autograd.record import Deferred, identity, record
from ..backend.types import BOOL, FLOATS, INDEX, Array, Key, Shape
from ..conversion import INDEX_RULE, to_index
from ..registry import method
from ..tensor import Tensor, wrap
from .in_place import copy_
from .promotion import Operand, as_operand, as_tensor_of
from .views import view

_ALL = slice(None)
_BASIC = frozenset(map(type, [0, _ALL, None, ...]))  # all else in a key is an array


def _as_index(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or an array of indices or truth values that we own."""
    if item is None or item is Ellipsis or type(item) is int:
        return item
    if isinstance(item, slice):
        if item.step is not None and item.step <= 0:
            raise ValueError("a slice's step must be positive: use flip() to reverse a tensor")
        if item.start is item.stop is item.step is None:
            return item
        return slice(*[None if end is None else operator.index(end) for end in (item.start, item.stop, item.step)])
    if not isinstance(item, Tensor):
        return to_index(item)
    array = item._array
    if array.dtype in FLOATS:
        raise IndexError(f"{INDEX_RULE}, but got {array.dtype}")
    if array.dtype.kind != "i":
        return backend.copy(array, BOOL)
    return backend.copy(array, INDEX) if array.ndim else value_of(array)


def _split(index: Any, ndim: int) -> tuple[Key | None, Key | None]:
    """An index as one that makes a view and one that then picks from it. Unlike in NumPy, ints belong to the first."""
    items = [_as_index(item) for item in (index if isinstance(index, tuple) else (index,))]
    if _BASIC.issuperset(map(type, items)):
        return (*items,) if ... in items else (*items, ...), None
    spans = [0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1 for item in items]
    basic: list[Any] = []
    picking: list[Any] = []
    for item, span in zip(items, spans):
        if item is Ellipsis:
            basic.append(item)
            picking += [_ALL] * (ndim - sum(spans))
        elif type(item) not in _BASIC:
            basic += [_ALL] * span
            picking.append(item)
        else:
            basic.append(item)
            picking += [] if type(item) is int else [_ALL]
    return (*basic,) if any(item not in (_ALL, ...) for item in basic) else None, (*picking,)


def _is_mask(item: Any) -> bool:
    return type(item) not in _BASIC and item.dtype == bool


def _add_patch(patch: Array, key: Key, shape: Shape, total: Array | None) -> Array:
    """Adding a slice's gradient costs the slice's size, not the whole tensor's."""
    if total is None:
        total = backend.full(shape, 0, patch.dtype)
        backend.assign(backend.sliced(total, key), patch)
    else:
        backend.add_into(backend.sliced(total, key), patch)
    return total


def _slice_grad(grad: Tensor, key: Key, shape: Shape) -> Tensor | Deferred:
    if state.recording:
        return record("slice_backward", _add_patch(grad._array, key, shape, None), (grad, sliced, key))
    return Deferred(_add_patch, grad._array, key, shape)


def sliced(x: Tensor, key: Key) -> Tensor:
    """The view `x[key]`. The key has an Ellipsis, or leaves a dimension."""
    array = x._shared_array()
    return record_view("slice", x, backend.sliced(array, key), _slice_grad, key, array.shape)


def picked(x: Tensor, key: Key) -> Tensor:
    """The copy `x[key]`, for a key with index arrays."""
    return record("index", backend.take(x._array, key), (x, summed_into, key, x._array.shape))


def summed_into(values: Tensor, key: Key, shape: Shape) -> Tensor:
    """Zeros with `values` added at `key`: the transpose of `picked`."""
    total = backend.full(shape, 0, values._array.dtype)
    (backend.put if backend.is_distinct(key) else backend.add_at)(total, key, values._array)
    return record("index_backward", total, (values, picked, key))


def _erased(x: Tensor, key: Key) -> Tensor:
    array = backend.copy(x._array)
    backend.put(array, key, 0)
    return record("erase", array, (x, _erased, key))


@method("__getitem__")
def _get_item(self: Tensor, index: Any) -> Tensor:
    basic, picking = _split(index, self._array.ndim)
    selected = self if basic is None else sliced(self, basic)
    return selected if picking is None else picked(selected, picking)


@method("__setitem__")
def _set_item(self: Tensor, index: Any, value: Operand) -> None:
    basic, picking = _split(index, self._array.ndim)
    target = self if basic is None else sliced(self, basic)
    source = as_tensor_of(as_operand(value), self._array.dtype)
    while source.ndim and source.shape[0] == 1:  # PyTorch lets a value have extra dimensions of size 1
        source = view(source, source.shape[1:])
    if picking is None:
        copy_(target, source)
    else:
        put(target, picking, source)


def put(target: Tensor, key: Key, source: Tensor) -> Tensor:
    """`target[key] = source`, for a key with index arrays and a source of the same dtype."""
    check_writable(target, source)
    backend.put(target._array, key, source._array)
    record_write("index_put", target, (target, _erased, key), (source, _surviving_grad, key))
    return target


def add_at(target: Tensor, key: Key, values: Tensor) -> None:
    """`target[key] += values`, where a place that is named twice gets both."""
    check_writable(target, values)
    backend.add_at(target._array, key, values._array)
    record_write("index_add", target, (target, identity), (values, picked, key))


def _surviving_grad(grad: Tensor, key: Key) -> Tensor:
    """Where an index repeats, only the value that was written last has an effect."""
    gradient = picked(grad, key)
    if backend.is_distinct(key):
        return gradient
    writers = backend.reshape(backend.arange(gradient._array.size, INDEX), gradient._array.shape)
    last_writer = backend.empty(grad._array.shape, INDEX)
    backend.put(last_writer, key, writers)
    return gradient.masked_fill(wrap(backend.take(last_writer, key)) != wrap(writers), 0)
