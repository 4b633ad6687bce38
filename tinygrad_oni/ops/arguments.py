"""Checks and normal forms for the arguments that many ops share."""

import operator
from collections.abc import Sequence
from typing import Any

from .. import backend
from ..autograd.record import is_recorded
from ..backend.types import FLOATS, Shape
from ..tensor import Tensor

type Dims = int | Sequence[int] | None


def axis_of(dim: int, ndim: int) -> int:
    """A dimension as an index from 0. A 0-d tensor counts as having one."""
    limit = ndim or 1
    if not -limit <= operator.index(dim) < limit:
        raise IndexError(f"dimension {dim} is out of range for a tensor with {ndim} dimensions")
    return operator.index(dim) % limit


def axes_of(dims: Dims, ndim: int) -> Shape:
    """Sorted, distinct axes. None and an empty list mean all of them."""
    if dims is None:
        return tuple(range(ndim))
    if not isinstance(dims, tuple | list | range):
        return (axis_of(dims, ndim),)[:ndim]  # type: ignore[arg-type]
    axes = sorted([axis_of(dim, ndim) for dim in dims])
    if len(set(axes)) != len(axes):
        raise RuntimeError(f"a dimension appears more than once in {dims}")
    return tuple(axes if axes and ndim else range(ndim))


def integers(values: tuple[Any, ...]) -> Shape:
    """The numbers in `f(2, 3)` or `f((2, 3))`."""
    if len(values) == 1 and isinstance(values[0], (tuple, list)):
        values = tuple(values[0])
    return tuple(map(operator.index, values))


def new_shape(values: tuple[Any, ...]) -> Shape:
    shape = integers(values)
    if shape and min(shape) < 0:
        raise RuntimeError(f"a tensor cannot have the negative size in {shape}")
    return shape


def expect_tensors(name: str, *values: object) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} expects a Tensor, but got {type(value).__name__}: convert it with tensor()")


def expect_float(name: str, tensor: Tensor) -> None:
    expect_tensors(name, tensor)
    if tensor._array.dtype not in FLOATS:
        raise RuntimeError(f"{name} needs a float tensor, but got {tensor.dtype}")


def expect_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but got {value!r}")


def expect_constant(name: str, *values: object) -> None:
    """For arguments that get no gradient."""
    if is_recorded(*values):
        raise RuntimeError(f"{name} is not differentiable, but got a tensor that requires grad: detach() it")


def expect_nowhere(faults: Tensor, message: str) -> None:
    """For a check on values, given as a mask."""
    backend.check_range(faults._array, 0, 0, RuntimeError, message)


def setting(name: str, value: Any) -> float:
    """A number that configures an op."""
    if type(value) is not float:
        expect_constant(name, value)
    return float(value)
