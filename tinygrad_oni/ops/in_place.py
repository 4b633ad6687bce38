"""In-place forms of ops."""

from collections.abc import Callable
from typing import Any

from .. import backend, dtypes
from ..autograd.aliasing import check_writable, overwrite, record_write, snapshot
from ..autograd.node import tick
from ..autograd.record import identity, is_recorded
from ..tensor import Tensor
from .casting import Operand, as_operand, as_tensor_of, cast
from .pointwise import zero
from .registry import Decorator, method


def apply_in_place(op: Callable[..., Tensor], target: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Overwrite `target` with `op(target, ...)`."""
    others = (*arguments, *options.values())
    check_writable(target, *others)
    began, before = tick(), target
    if is_recorded(target, *others):
        before = snapshot(target)
        arguments = tuple(before if argument is target else argument for argument in arguments)
    result = op(before, *arguments, **options)
    if result._array.shape != target._array.shape:
        raise RuntimeError(f"a result of shape {result.shape} cannot be written into a tensor of shape {target.shape}")
    if dtypes.category(result._array.dtype) > dtypes.category(target._array.dtype):
        raise RuntimeError(f"a {result.dtype} result cannot be written into a {target.dtype} tensor")
    overwrite(target, cast(result, target._array.dtype), began)
    return target


def in_place(*names: str) -> Decorator:
    """Also give Tensor the method `name_`, and these other names for it. The op must return a new tensor."""

    def attach[Op: Callable[..., Any]](op: Op) -> Op:
        def write(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
            return apply_in_place(op, self, *arguments, **options)

        write.__name__, write.__doc__ = f"{op.__name__}_", f"`{op.__name__}`, in place."
        method(write.__name__, *names)(write)
        return op

    return attach


@method()
def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, broadcast and converted to fit."""
    source = as_tensor_of(as_operand(src), self._array.dtype)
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
