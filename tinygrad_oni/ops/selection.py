"""Elementwise choices between values."""

import math
from typing import Any, overload

from .. import backend, dtypes
from ..registry import method
from ..tensor import Tensor, wrap
from .comparison import as_mask, isnan
from .in_place import in_place
from .layout import clone
from .pointwise import Fused, pointwise
from .promotion import Operand, Promoted, as_operand, as_tensor_of, promote, promote_all

__all__ = ["clamp", "clamp_max", "clamp_min", "clip", "masked_fill", "maximum", "minimum", "nan_to_num", "where"]

_choose = Fused(lambda xp, flags, a, b: xp.where(flags != 0, a, b))
_if_true = Fused(lambda xp, grad, flags: xp.where(flags != 0, grad, 0))
_if_false = Fused(lambda xp, grad, flags: xp.where(flags != 0, 0, grad))


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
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
def _where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
    return where(condition, self, other)


@in_place()
@method()
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, as_tensor_of(as_operand(value), input._array.dtype), input)


_winner_grad = Fused(lambda xp, grad, high, low: xp.where(high < low, 0, xp.where(high == low, grad / 2, grad)))


@method()
def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger of each pair. Equal elements share the gradient."""
    a, b = promote(input, other)
    return pointwise("maximum", "maximum", (a, b), (a, _winner_grad, a, b), (b, _winner_grad, b, a))


@method()
def minimum(input: Operand, other: Operand) -> Tensor:
    """The smaller of each pair. Equal elements share the gradient."""
    a, b = promote(input, other)
    return pointwise("minimum", "minimum", (a, b), (a, _winner_grad, b, a), (b, _winner_grad, a, b))


_clamp = Fused(lambda xp, x, low, high: xp.minimum(xp.maximum(x, low), high))
_strictly_inside_grad = Fused(lambda xp, grad, x, low, high: xp.where((x <= low) | (x >= high) | (x != x), 0, grad))


def _tied_share(xp: Any, grad: Any, wins: Any, tied: Any, low: Any, high: Any) -> Any:
    return xp.where(tied & (low < high), grad / 2, xp.where(wins, grad, 0))


_inside_grad = Fused(
    lambda xp, grad, x, low, high: xp.where(
        (x < low) | (x > high), 0, xp.where(((x == low) | (x == high)) & (low < high), grad / 2, grad)
    )
)
_low_grad = Fused(lambda xp, grad, x, low, high: _tied_share(xp, grad, (x < low) & (low <= high), x == low, low, high))
_high_grad = Fused(
    lambda xp, grad, x, low, high: _tied_share(xp, grad, (x > high) | (high < low), x == high, low, high)
)


@in_place("clip_")
@method("clamp", "clip")
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """At a bound that is a number the gradient is 0. A bound that is a tensor shares it with the input."""
    if min is None and max is None:
        raise RuntimeError("clamp needs at least one of min and max")
    x, *bounds = promote_all(input, *[bound for bound in (min, max) if bound is not None])
    if not any(isinstance(bound, Tensor) for bound in bounds):

        def filled_in(low: float, high: float) -> tuple[Promoted, ...]:
            return x, low if min is None else bounds[0], high if max is None else bounds[-1]

        # Nothing compares true with a NaN, so even an infinite input is inside a missing bound.
        edge = x, _strictly_inside_grad, *filled_in(math.nan, math.nan)
        return pointwise("clamp", _clamp, filled_in(-math.inf, math.inf), edge)
    if min is None or max is None:
        return minimum(x, bounds[0]) if min is None else maximum(x, bounds[0])
    operands, rules = (x, *bounds), (_inside_grad, _low_grad, _high_grad)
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
    input = masked_fill(input, input == math.inf, largest if posinf is None else posinf)
    input = masked_fill(input, input == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(input, isnan(input), nan or 0.0)
