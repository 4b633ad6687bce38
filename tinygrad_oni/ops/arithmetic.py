"""Elementwise arithmetic on two or three operands, with broadcasting."""

import math
from collections.abc import Callable
from typing import Any

from ..autograd.record import OUTPUT, identity
from ..backend.shapes import broadcast_axes
from ..backend.types import FLOATS, Shape
from ..registry import method
from ..tensor import Tensor
from .activations import sigmoid
from .arguments import expect_choice, expect_constant, expect_nowhere
from .in_place import in_place
from .pointwise import Fused, pointwise, zero
from .promotion import Operand, Promoted, promote, promote_all, promote_to_tensors
from .reductions import dot_over
from .selection import where
from .unary import log, neg, trunc

__all__ = [
    "add", "addcdiv", "addcmul", "atan2", "div", "floor_divide", "fmod", "lerp", "logaddexp", "mul", "pow",
    "remainder", "sub", "true_divide", "xlogy",
]  # fmt: skip

_add_scaled = Fused(lambda xp, a, b, alpha: a + alpha * b)


@in_place("__iadd__")
@method("add", "__add__", "__radd__")
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    a, b = promote(input, other)
    if type(alpha) is not int:
        expect_constant("alpha", alpha)
    if alpha == 1:
        return pointwise("add", "add", (a, b), (a, identity), (b, identity))
    if not _is_float(a):
        if isinstance(alpha, float):
            raise RuntimeError(f"alpha must be an integer for integer tensors, but got {alpha}")
        return add(a, mul(b, alpha))
    return pointwise("add", _add_scaled, (a, b, float(alpha)), (a, identity), (b, mul, alpha))


@in_place("__isub__")
@method("sub", "__sub__")
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    if type(alpha) is not int or alpha != 1:
        return add(input, other, alpha=-alpha)
    a, b = promote(input, other)
    return pointwise("sub", "subtract", (a, b), (a, identity), (b, neg))


@in_place("__imul__")
@method("mul", "__mul__", "__rmul__")
def mul(input: Operand, other: Operand) -> Tensor:
    a, b = promote(input, other)
    return pointwise("mul", "multiply", (a, b), (a, _factor_grad, b, _shape(a)), (b, _factor_grad, a, _shape(b)))


def _shape(x: Promoted) -> Shape:
    return x._array.shape if isinstance(x, Tensor) else ()


def _factor_grad(grad: Tensor, other: Promoted, shape: Shape) -> Tensor:
    full_shape = grad._array.shape
    if shape != full_shape and isinstance(other, Tensor) and other._array.shape == full_shape:
        return dot_over(grad, other, broadcast_axes(shape, full_shape), shape)  # spares the full-size product
    return mul(grad, other)


_divisor_grad = Fused(lambda xp, grad, a, b: -grad * (a / b / b))


@in_place("__itruediv__")
@method("div", "true_divide", "__truediv__")
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, rounded down with "floor" and towards zero with "trunc"."""
    if rounding_mode is None:
        a, b = promote(input, other, to_float=True)
        return pointwise("div", "divide", (a, b), (a, div, b), (b, _divisor_grad, a, b))
    expect_choice("rounding_mode", rounding_mode, None, "floor", "trunc")
    if rounding_mode == "floor":
        return floor_divide(input, other)
    a, b = promote(input, other)
    return trunc(div(a, b)) if _is_float(a) else floor_divide(sub(a, fmod(a, b)), b)


true_divide = div


def _is_float(x: Promoted) -> bool:
    return not isinstance(x, Tensor) or x._array.dtype in FLOATS


def _dividend_and_divisor(input: Operand, other: Operand) -> tuple[Promoted, Promoted]:
    a, b = promote(input, other)
    if isinstance(b, Tensor) and not _is_float(b):
        expect_nowhere(b == 0, "integer division by zero")
    return a, b


@in_place("__ifloordiv__")
@method("floor_divide", "__floordiv__")
def floor_divide(input: Operand, other: Operand) -> Tensor:
    a, b = _dividend_and_divisor(input, other)
    return pointwise("floor_divide", "floor_divide", (a, b), (a, zero), (b, zero))


def _modulus_grad(grad: Tensor, a: Promoted, b: Tensor, rounding_mode: str) -> Tensor:
    return -grad * div(a, b, rounding_mode=rounding_mode)


@in_place("__imod__")
@method("remainder", "__mod__")
def remainder(input: Operand, other: Operand) -> Tensor:
    """What Python's % gives: the result has the divisor's sign."""
    a, b = _dividend_and_divisor(input, other)
    return pointwise("remainder", "remainder", (a, b), (a, identity), (b, _modulus_grad, a, b, "floor"))


@in_place()
@method()
def fmod(input: Operand, other: Operand) -> Tensor:
    """What C's fmod gives: the result has the dividend's sign."""
    a, b = _dividend_and_divisor(input, other)
    return pointwise("fmod", "fmod", (a, b), (a, identity), (b, _modulus_grad, a, b, "trunc"))


_square_grad = Fused(lambda xp, grad, x: 2 * x * grad)
_cube = Fused(lambda xp, x: x * x * x)


def _base_grad(grad: Tensor, base: Tensor, exponent: Promoted) -> Tensor:
    if not isinstance(exponent, Tensor):
        return zero(grad) if exponent == 0 else grad * (exponent * pow(base, exponent - 1))
    # At 0^0 the slope is 0, though the formula holds 0^-1.
    return grad * exponent * pow(where((exponent == 0) & (base == 0), 1, base), exponent - 1)


def _exponent_grad(grad: Tensor, base: Promoted, exponent: Tensor, out: Tensor) -> Tensor:
    base, _ = promote_to_tensors(base, exponent)
    return grad * out * log(where((base == 0) & (exponent >= 0), 1, base))


@in_place("__ipow__")
@method("pow", "__pow__")
def pow(input: Operand, exponent: Operand) -> Tensor:
    a, b = promote(input, exponent)
    if type(b) is float and b == 2:
        return pointwise("pow", "square", (a,), (a, _square_grad, a))
    if type(b) is float and b == 3:
        return pointwise("pow", _cube, (a,), (a, _base_grad, a, b))
    if isinstance(b, Tensor) and not _is_float(b):
        expect_nowhere(b < 0, "integers cannot be raised to negative integer powers: convert them to floats")
    return pointwise("pow", "power", (a, b), (a, _base_grad, a, b), (b, _exponent_grad, a, b, OUTPUT))


def _add_reflected(name: str, op: Callable[[Any, Any], Tensor]) -> None:
    @method(name)
    def reflected(self: Tensor, other: Operand) -> Tensor:
        return op(other, self)


_add_reflected("__rsub__", sub)
_add_reflected("__rtruediv__", div)
_add_reflected("__rfloordiv__", floor_divide)
_add_reflected("__rmod__", remainder)
_add_reflected("__rpow__", pow)

_angle_grad = Fused(
    lambda xp, grad, other, own, sign: (
        sign * grad * other / xp.where((own == 0) & (other == 0), 1, own * own + other * other)
    )
)


@in_place()
@method()
def atan2(input: Operand, other: Operand) -> Tensor:
    y, x = promote(input, other, to_float=True)
    return pointwise("atan2", "arctan2", (y, x), (y, _angle_grad, x, y, 1.0), (x, _angle_grad, y, x, -1.0))


def _logaddexp_grad(grad: Tensor, own: Tensor, other: Promoted) -> Tensor:
    return grad * sigmoid(own - other)


@method()
def logaddexp(input: Operand, other: Operand) -> Tensor:
    """log(exp(input) + exp(other)), without overflow."""
    a, b = promote(input, other, to_float=True)
    return pointwise("logaddexp", "logaddexp", (a, b), (a, _logaddexp_grad, a, b), (b, _logaddexp_grad, b, a))


@method()
def xlogy(input: Operand, other: Operand) -> Tensor:
    """input * log(other), and 0 where input is 0."""
    x, y = promote_to_tensors(input, other, to_float=True)
    return x * log(where((x == 0) & ((y <= 0) | (y == math.inf)), 1, y))


@in_place()
@method()
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight * (end - input)."""
    return input + mul(weight, end - input)


@in_place()
@method()
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    expect_constant("value", value)
    c, a, b = promote_all(input, tensor1, tensor2 if value == 1 else tensor2 * value)
    edges = (c, identity), (a, _factor_grad, b, _shape(a)), (b, _factor_grad, a, _shape(b))
    return pointwise("addcmul", _add_scaled, (c, a, b), *edges)


@in_place()
@method()
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return add(input, tensor1 / tensor2, alpha=value)
