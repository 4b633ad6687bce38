"""Elementwise functions of one tensor."""

import math
from collections.abc import Callable
from typing import Any

from ..autograd.record import OUTPUT
from ..backend.types import FLOATS, Elementary
from ..registry import method
from ..tensor import Tensor
from .arguments import expect_tensors
from .casting import as_float
from .in_place import in_place
from .layout import clone
from .pointwise import Fused, pointwise, zero

__all__ = [
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "exp", "expm1", "floor", "log", "log1p", "log2", "log10",
    "neg", "reciprocal", "round", "rsqrt",  "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh",
    "trunc",
]  # fmt: skip

type Unary = Callable[[Tensor], Tensor]


def unary(
    name: str,
    function: Elementary | Fused,
    *,
    from_input: Callable[..., Tensor] | None = None,
    from_output: Callable[..., Tensor] | None = None,
    on_integers: Unary | None = None,
) -> Unary:
    """An op whose gradient is `from_input(grad, x)` or `from_output(grad, out)`, and otherwise zero.

    Integers become floats first, unless `on_integers` deals with them.
    """

    def op(input: Tensor) -> Tensor:
        if not isinstance(input, Tensor) or input._array.dtype not in FLOATS:
            expect_tensors(name, input)
            return on_integers(input) if on_integers else op(as_float(input))
        edge = (
            (input, from_output, OUTPUT) if from_output else (input, from_input, input) if from_input else (input, zero)
        )
        return pointwise(name, function, (input,), edge)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"{name} of each element."
    return in_place()(method()(op))


def exactly(function: Elementary, *numbers: Any) -> Unary:
    return lambda x: clone(x) if x._array.dtype == bool else pointwise(function, function, (x, *numbers))


@in_place()
@method("neg", "__neg__")
def neg(input: Tensor) -> Tensor:
    return pointwise("neg", "negative", (input,), (input, neg))


@method("__pos__")
def _positive(self: Tensor) -> Tensor:
    return self


exp = unary("exp", Fused(lambda xp, x: xp.exp(x)), from_output=lambda grad, out: grad * out)
expm1 = unary("expm1", "expm1", from_output=Fused(lambda xp, grad, out: grad * (out + 1)))
log = unary("log", "log", from_input=lambda grad, x: grad / x)
log2 = unary("log2", "log2", from_input=Fused(lambda xp, grad, x: grad / (x * math.log(2))))
log10 = unary("log10", "log10", from_input=Fused(lambda xp, grad, x: grad / (x * math.log(10))))
log1p = unary("log1p", "log1p", from_input=Fused(lambda xp, grad, x: grad / (x + 1)))

sqrt = unary("sqrt", "sqrt", from_output=Fused(lambda xp, grad, out: grad / (2 * out)))
rsqrt = unary(
    "rsqrt", Fused(lambda xp, x: 1 / xp.sqrt(x)), from_output=Fused(lambda xp, grad, out: -0.5 * grad * out * out * out)
)
reciprocal = unary("reciprocal", "reciprocal", from_output=Fused(lambda xp, grad, out: -grad * out * out))
square = unary("square", "square", from_input=Fused(lambda xp, grad, x: 2 * x * grad), on_integers=lambda x: x**2)

sin: Unary = unary("sin", "sin", from_input=lambda grad, x: grad * cos(x))
cos: Unary = unary("cos", "cos", from_input=lambda grad, x: grad * -sin(x))
tan = unary("tan", "tan", from_output=Fused(lambda xp, grad, out: grad * (1 + out * out)))
asin = unary("asin", "arcsin", from_input=Fused(lambda xp, grad, x: grad / xp.sqrt(1 - x * x)))
acos = unary("acos", "arccos", from_input=Fused(lambda xp, grad, x: -grad / xp.sqrt(1 - x * x)))
atan = unary("atan", "arctan", from_input=Fused(lambda xp, grad, x: grad / (1 + x * x)))
sinh: Unary = unary("sinh", "sinh", from_input=lambda grad, x: grad * cosh(x))
cosh: Unary = unary("cosh", "cosh", from_input=lambda grad, x: grad * sinh(x))
tanh = unary("tanh", Fused(lambda xp, x: xp.tanh(x)), from_output=Fused(lambda xp, grad, out: grad * (1 - out * out)))

sign = unary("sign", Fused(lambda xp, x: xp.where(x > 0, 1, xp.where(x < 0, -1, 0))), on_integers=exactly("sign"))
abs = unary("abs", "absolute", from_input=lambda grad, x: grad * sign(x), on_integers=exactly("absolute"))
method("__abs__")(abs)

ceil = unary("ceil", "ceil", on_integers=clone)
floor = unary("floor", "floor", on_integers=clone)
trunc = unary("trunc", "trunc", on_integers=clone)
_round = unary("round", "rint", on_integers=clone)


@in_place()
@method()
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest multiple of 10^-decimals, with ties going to the even one."""
    scale = 10.0 ** math.fabs(decimals)
    return (
        _round(input)
        if not decimals
        else _round(input * scale) / scale
        if decimals > 0
        else _round(input / scale) * scale
    )
