"""Elementwise choices between values."""

from typing import Any

import numpy as np

from .. import backend, dtypes
from ..tensor import Tensor, wrap
from .casting import Operand, Promoted, as_operand, as_tensor_of, clone, promote, promote_all
from .comparison import as_mask, isnan
from .in_place import in_place
from .pointwise import Fused, pointwise
from .registry import method

__all__ = ["clamp", "clamp_max", "clamp_min", "clip", "masked_fill", "maximum", "minimum", "nan_to_num", "where"]

_choose = Fused(lambda xp, flags, a, b: xp.where(flags != 0, a, b))
_if_true = Fused(lambda xp, grad, flags: xp.where(flags != 0, grad, 0))
_if_false = Fused(lambda xp, grad, flags: xp.where(flags != 0, 0, grad))


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. With the condition alone, its indices."""
    if input is None or other is None:
        if input is not other:
            raise TypeError("where takes either both of its values or neither")
        return condition.nonzero(as_tuple=True)
    mask, (a, b) = as_mask(condition), promote(input, other)
    dtype = next(x._array.dtype for x in (a, b) if isinstance(x, Tensor))
    flags = wrap(backend.copy(mask._array, dtype))  # a formula's operands have one dtype
    return pointwise("where", _choose, (flags, a, b), (a, _if_true, flags), (b, _if_false, flags))


@method("where")
def _where(self: Tensor, condition: Tensor, other: Operand) -> Any:
    return where(condition, self, other)


@in_place()
@method()
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    filled: Tensor = where(mask, as_tensor_of(as_operand(value), input._array.dtype), input)
    return filled


_winner_grad = Fused(lambda xp, grad, high, low: xp.where(high < low, 0, xp.where(high == low, grad / 2, grad)))


@method()
def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger of each pair. Equal elements share the gradient."""
    a, b = promote(input, other)
    return pointwise("maximum", np.maximum, (a, b), (a, _winner_grad, a, b), (b, _winner_grad, b, a))


@method()
def minimum(input: Operand, other: Operand) -> Tensor:
    """The smaller of each pair. Equal elements share the gradient."""
    a, b = promote(input, other)
    return pointwise("minimum", np.minimum, (a, b), (a, _winner_grad, b, a), (b, _winner_grad, a, b))


_clamp = Fused(lambda xp, x, low, high: xp.minimum(xp.maximum(x, low), high))
_inside_grad = Fused(lambda xp, grad, x, low, high: xp.where((x >= low) & (x <= high), grad, 0))
_low_grad = Fused(lambda xp, grad, x, low, high: xp.where((x < low) & (low < high), grad, 0))
_high_grad = Fused(lambda xp, grad, x, low, high: xp.where((x > high) | (high < low), grad, 0))


@in_place("clip_")
@method("clamp", "clip")
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("clamp needs at least one of min and max")
    x, *given = promote_all(input, *[bound for bound in (min, max) if bound is not None])
    if isinstance(x, Tensor) and not x.dtype.is_floating_point:
        x = x if min is None else maximum(x, given[0])
        return x if max is None else minimum(x, given[-1])
    operands: tuple[Promoted, ...] = x, -np.inf if min is None else given[0], np.inf if max is None else given[-1]
    rules = _inside_grad, _low_grad, _high_grad
    return pointwise("clamp", _clamp, operands, *[(source, rule, *operands) for source, rule in zip(operands, rules)])


clip = clamp


@in_place()
@method()
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    return clamp(input, min=min)


@in_place()
@method()
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    return clamp(input, max=max)


@in_place()
@method()
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and infinities, the latter by default with the dtype's largest finite values."""
    if not input.dtype.is_floating_point:
        return clone(input)
    largest = dtypes.finfo(input.dtype).max
    input = masked_fill(input, input == np.inf, largest if posinf is None else posinf)
    input = masked_fill(input, input == -np.inf, -largest if neginf is None else neginf)
    return masked_fill(input, isnan(input), nan or 0.0)
