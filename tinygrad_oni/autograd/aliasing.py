"""Views and in-place writes.

A view points to its base. Writing through a view gives the base a new node, and each view notices
that when it is next used, and derives its own node from the base's again.
"""

import weakref

from .. import backend
from ..arrays import fill, row_major
from ..backend.shapes import byte_span
from ..backend.types import Array
from ..registry import method
from ..tensor import Tensor, wrap
from .mode import state
from .node import Edge, Node, Rule, is_leaf
from .record import Input, is_recorded, record

_UNTRACKED = object()  # the `_base_node` of a view made under no_grad


def record_view(name: str, source: Tensor, result: Array, rule: Rule, *saved: object) -> Tensor:
    """Record an op whose result is a view of `source._shared_array()`."""
    view = record(name, result, (source, rule, *saved))
    if result.size == 1 and view._node is not None:
        view._node.copy_scalar()
    view._storage = source._storage
    view._base = base = source if source._base is None else source._base
    untracked = not state.recording or (source._base is not None and source._base_node is _UNTRACKED)
    view._base_node = _UNTRACKED if untracked else base._node
    return view


class Placement:
    """The place of a view within its base, as linear maps between tensors of their two shapes."""

    def __init__(self, base: Array, view: Array) -> None:
        before, length = byte_span(base) if base.size else (0, 0)
        start, self.span = backend.address(base) - before, length // base.dtype.itemsize
        self.places = [(x.shape, x.strides, backend.address(x) - start if x.size else 0) for x in (base, view)]

    def _blank(self, like: Tensor) -> list[Array]:
        """Zeroed memory, seen as the base and as the view."""
        memory = backend.full((self.span,), 0, like._array.dtype)
        return [backend.restride(memory, *place) for place in self.places]

    def read(self, whole: Tensor) -> Tensor:
        base, view = self._blank(whole)
        backend.assign(base, whole._array)
        return record("view", backend.row_major_copy(view), (whole, self.spread))

    def spread(self, part: Tensor) -> Tensor:
        base, view = self._blank(part)
        repeated = tuple(axis for axis, step in enumerate(view.strides) if step == 0)
        once = backend.sliced(view, (*[slice(None if step else 1) for step in view.strides], ...))
        backend.assign(once, backend.reduce(backend.SUM, part._array, repeated) if repeated else part._array)
        return record("view_backward", row_major(base), (part, self.read))

    def erase(self, whole: Tensor) -> Tensor:
        base, view = self._blank(whole)
        backend.assign(base, whole._array)
        fill(view, 0)
        return record("erase", row_major(base), (whole, self.erase))


@method()
def _follow_base(self: Tensor) -> None:
    base = self._base
    if base is not None and self._base_node is not _UNTRACKED:
        self._base_node = base._node
        spread = Placement(base._array, self._array).spread
        _set_node(self, base._node and Node("view", [Edge(base._node, spread)], self._array))


def _set_node(tensor: Tensor, node: Node | None) -> None:
    if node is not None and tensor._node is not None and tensor._node.owner is not None:
        node.owner = weakref.ref(tensor)  # retain_grad follows the tensor's value
    tensor._node = node


def check_writable(target: Tensor, *sources: object) -> None:
    array, base = target._array, target._base
    if (
        0 in array.strides
        and array.size
        and any(size > 1 and not step for size, step in zip(array.shape, array.strides))
    ):
        raise RuntimeError(
            "several elements of this expanded tensor share one memory location: clone() it before writing"
        )
    if state.recording:
        node = (target if base is None else base)._node
        if is_leaf(node):
            raise RuntimeError(
                "a leaf tensor that requires grad, or a view of one, cannot be changed in place: "
                "do it under no_grad(), or change a clone"
            )
        if node is not None:
            node.copy_scalar()
        if base is not None and target._base_node is _UNTRACKED and is_recorded(base, *sources):
            raise RuntimeError("a view made under no_grad cannot be changed in place while gradients are recorded")


def record_write(name: str, target: Tensor, *inputs: Input) -> None:
    """Record that `target` has been overwritten with a function of `inputs`, which may include its old self."""
    target._own_storage().mark_written()
    if state.recording:
        set_history(target, record(name, target._array, *inputs))


def set_history(target: Tensor, value: Tensor) -> None:
    """Make `target`, which now holds the same numbers, stand for `value` in the graph."""
    base = target._base
    if base is None:
        _set_node(target, value._current_node())
    elif is_recorded(base, value):
        placement = Placement(base._array, target._array)
        _set_node(base, record("write", base._array, (base, placement.erase), (value, placement.read))._node)


def overwrite(target: Tensor, result: Tensor, time: int) -> None:
    """Give `target` the numbers and the history of a new tensor, whose computation began at `time`."""
    storage = target._own_storage()
    storage.mark_written()
    if storage.whole is not None:
        backend.assign(target._array, result._array)
    else:  # nobody can tell a swap from a copy
        target._array, target._storage = result._array, result._own_storage()
        target._storage.whole, target._storage.written = None, time
    if state.recording:
        set_history(target, result)


def snapshot(tensor: Tensor) -> Tensor:
    """The tensor's present value and node, safe from the write that is about to happen."""
    aliased = tensor._storage is not None and tensor._storage.whole is not None
    before = wrap(backend.copy(tensor._array) if aliased else tensor._array)
    before._node = tensor._current_node()
    return before
