"""Tensor: an array, its gradient and its place in the graph.

Operators and most methods are defined in `ops`, which attaches them to this class.
"""

import math
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, cast, overload

from . import backend, dtypes
from .arrays import row_major
from .autograd.node import Node, Storage, is_leaf, new_leaf
from .backend.types import FLOATS, Array, NDArray
from .conversion import to_array
from .devices import CPU

if TYPE_CHECKING:
    from .tensor_methods import TensorMethods  # a generated stub of what `ops` attaches
else:
    TensorMethods = object


class Size(tuple[int, ...]):
    """A shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | Size:
        return Size(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)


class Tensor(TensorMethods):
    """An n-dimensional array that records how it was computed. `tensor(data)` is the usual way to make one."""

    __slots__ = ("__dict__", "__weakref__", "_array", "_base", "_base_node", "_grad", "_node", "_storage")
    __array_priority__ = 1000  # makes `ndarray * tensor` call our operator
    device = CPU
    is_cuda = False
    _is_copied_alone = False  # by `deepcopy`, without the memory that it shares

    __torch_function__: Any  # see overrides.py

    _array: Array
    _node: Node | None  # receives this tensor's gradient; None if it needs none
    _storage: Storage | None  # made on first use, since most tensors are never shared or written to
    _base: Tensor | None  # the tensor that this one is a view of
    _base_node: object  # the base's node when this view's node was made
    _grad: Tensor | None

    def __new__(cls, *data: Any, requires_grad: bool = False) -> Self:
        """`Tensor(values)` or `Tensor(*sizes)`, of the default float dtype. `Tensor(tensor)` is an alias."""
        if len(data) == 1 and isinstance(data[0], Tensor):
            self = data[0].as_subclass(cls)
        else:
            dtype, has_values = dtypes.or_default(None), len(data) == 1 and not isinstance(data[0], int | Size)
            shape = data[0] if len(data) == 1 and isinstance(data[0], Size) else data or (0,)
            array = to_array(data[0], dtype) if has_values else backend.full(tuple(shape), 0, dtype)
            self = cast(Self, wrap(array))
            self.__class__ = cls
        if requires_grad:
            self.requires_grad = True
        return self

    @staticmethod
    def _make_subclass[Kind: Tensor](kind: type[Kind], data: Tensor, require_grad: bool = False) -> Kind:
        """A leaf of that class on the same memory, for a subclass's `__new__`."""
        self = _new(kind)
        self._array, self._storage = data._shared_array(), data._storage
        self._node = self._base = self._grad = None
        self.requires_grad = require_grad
        return self

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.OURS[self._array.dtype]

    # Its place in the graph

    @property
    def requires_grad(self) -> bool:
        return self._current_node() is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("only a leaf can stop requiring grad: use detach() on a computed tensor")
        if wanted:
            if self._array.dtype not in FLOATS:
                raise RuntimeError(f"only float tensors can require grad, not {self.dtype}")
            self._base = None
            self._node = self.__dict__.pop("_frozen_leaf", None) or new_leaf(self)
        else:
            self.__dict__["_frozen_leaf"], self._node = self._node, None  # it holds the hooks

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Node | None:
        node = self._current_node()
        return None if is_leaf(node) else node

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Tensor):
                raise TypeError(f"grad must be a Tensor or None, not {type(grad).__name__}")
            if (grad.shape, grad.dtype) != (self.shape, self.dtype):
                raise RuntimeError(
                    f"a {self.dtype} tensor of shape {self.shape} cannot take a {grad.dtype} grad of {grad.shape}"
                )
        self._grad = grad

    def _current_node(self) -> Node | None:
        """The node, after catching up with any in-place write to the tensor that this one views."""
        if self._base is not None and self._base._node is not self._base_node:
            self._follow_base()
        return self._node

    def detach(self) -> Tensor:
        """The same memory, outside the graph."""
        alias = wrap(self._shared_array())
        alias._storage = self._storage
        return alias

    def detach_(self) -> Tensor:
        if self._base is not None:
            raise RuntimeError("a view cannot be detached in place: use detach()")
        self._node = None
        return self

    @property
    def data(self) -> Tensor:
        """The same as `detach()`. Assigning to it swaps the memory and keeps the tensor's identity."""
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        array = source._shared_array()
        if array is self._array:
            return
        if (array.shape, array.dtype) != (self._array.shape, self._array.dtype):
            if self.requires_grad and not (self.is_leaf and array.dtype in FLOATS):
                raise RuntimeError(
                    "only a leaf can change its shape or dtype, and only to floats, while it requires grad"
                )
            self.__dict__.pop("_frozen_leaf", None)
            self._array, self._grad = array, None
            self._node = self._node and new_leaf(self, self._node.hooks)
        self._array, self._storage, self._base = array, source._storage, None
        self._own_storage().mark_written()

    # Its memory

    def _own_storage(self) -> Storage:
        if self._storage is None:
            self._storage = Storage()
        return self._storage

    def _shared_array(self) -> Array:
        """The array, for a caller that will alias it.

        Until then nobody can see the layout, so ops choose the fastest (channels-last, say) and the
        tensor counts as contiguous. From here on that has to be true.
        """
        storage = self._own_storage()
        if storage.whole is None:
            storage.whole = self._array = row_major(self._array)
        return self._array

    def numpy(self, *, force: bool = False) -> NDArray:
        """The same memory as a NumPy array."""
        if self.requires_grad and not force:
            raise RuntimeError("this tensor requires grad, which NumPy would lose: use tensor.detach().numpy()")
        array = self._shared_array()
        self._own_storage().seen_by_numpy = True
        return backend.to_numpy(array)

    __hash__ = object.__hash__


_new = object.__new__


def wrap(array: Array) -> Tensor:
    """A tensor that takes over an array which nothing else will write to."""
    tensor = _new(Tensor)
    tensor._array = array
    tensor._node = tensor._storage = tensor._base = tensor._grad = None
    return tensor
