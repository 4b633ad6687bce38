"""In-place forms of ops."""

import functools
from collections.abc import Callable
from typing import Any

from .. import backend, dtypes
from ..autograd.aliasing import check_writable, overwrite, record_write, snapshot
from ..autograd.node import tick
from ..autograd.record import identity, is_recorded
from ..backend.shapes import blocks
from ..backend.types import FLOATS
from ..conversion import ndarray
from ..registry import Decorator, method
from ..tensor import Tensor, wrap
from .casting import cast
from .pointwise import zero
from .promotion import Operand, as_operand, as_tensor_of

BLOCK = 1 << 20  # elements. A larger tensor is overwritten piece by piece, so that no second one is needed


def apply_in_place(
    op: Callable[..., Tensor], elementwise: bool, target: Tensor, *arguments: Any, **options: Any
) -> Tensor:
    """Overwrite `target` with `op(target, ...)`."""
    others = (*arguments, *options.values())
    check_writable(target, *others)
    is_large = elementwise and target._array.size > BLOCK
    if is_large and not is_recorded(target, *others) and all(_can_be_cut(other, target) for other in others):
        return _apply_by_blocks(op, target, arguments, options)
    began, before = tick(), target
    if is_recorded(target, *others):
        before = snapshot(target)
        arguments = tuple(before if argument is target else argument for argument in arguments)
    result = op(before, *arguments, **options)
    overwrite(target, _fitted(result, target), began)
    return target


def _fitted(result: Tensor, target: Tensor) -> Tensor:
    if result._array.shape != target._array.shape:
        raise RuntimeError(f"a result of shape {result.shape} cannot be written into a tensor of shape {target.shape}")
    if dtypes.category(result._array.dtype) > dtypes.category(target._array.dtype):
        raise RuntimeError(f"a {result.dtype} result cannot be written into a {target.dtype} tensor")
    return cast(result, target._array.dtype)


def _can_be_cut(operand: Any, target: Tensor) -> bool:
    if not isinstance(operand, Tensor):
        return not isinstance(operand, ndarray)
    apart = operand._array is target._array or not backend.may_overlap(operand._array, target._array)
    return apart and backend.broadcast_shape(operand.shape, target.shape) == target.shape


def _apply_by_blocks(
    op: Callable[..., Tensor], target: Tensor, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Tensor:
    array = target._array

    def part(x: Any, key: tuple[slice, ...]) -> Any:
        return (
            wrap(backend.sliced(backend.expand(x._array, array.shape), key)) if isinstance(x, Tensor) and x.ndim else x
        )

    # Ops on integers may refuse some values, which must happen before the first write.
    for writing in (True,) if array.dtype in FLOATS else (False, True):
        for key in blocks(array.shape, array.strides, BLOCK):
            block = wrap(backend.sliced(array, key))
            result = op(
                block, *[part(x, key) for x in arguments], **{name: part(x, key) for name, x in options.items()}
            )
            result = _fitted(result, block)
            if writing:
                target._own_storage().mark_written()
                backend.assign(block._array, result._array)
    return target


def in_place(*names: str, elementwise: bool = True) -> Decorator:
    """Also give Tensor the method `name_`, and these other names for it. The op must return a new tensor."""

    def attach[Op: Callable[..., Any]](op: Op) -> Op:
        @functools.wraps(op, assigned=())  # for its signature
        def write(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
            return apply_in_place(op, elementwise, self, *arguments, **options)

        write.__name__, write.__doc__ = f"{op.__name__}_", f"`{op.__name__}`, in place."
        method(write.__name__, *names)(write)
        return op

    return attach


@method()
def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, broadcast and converted to fit."""
    source = as_operand(src)
    if not isinstance(source, Tensor) or is_recorded(source):  # otherwise the copy itself converts it
        source = as_tensor_of(source, self._array.dtype)
    check_writable(self, source)
    if source._array.shape != self._array.shape and backend.broadcast_shape(source.shape, self.shape) != self.shape:
        raise RuntimeError(f"a value of shape {source.shape} cannot be written into a tensor of shape {self.shape}")
    backend.assign(self._array, source._array)
    record_write("copy", self, (self, zero), (source, identity))
    return self


@method()
def fill_(self: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"fill_ takes a number or a 0-d tensor, but got shape {value.shape}")
    return copy_(self, value)


@method()
def zero_(self: Tensor) -> Tensor:
    return copy_(self, 0)
