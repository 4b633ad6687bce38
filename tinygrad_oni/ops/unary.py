"""Elementwise functions of one tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd.record import OUTPUT
from ..tensor import Tensor
from .arguments import expect_tensors
from .casting import as_float, clone
from .in_place import in_place
from .pointwise import Fused, pointwise, zero
from .registry import method

__all__ = [
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "exp", "expm1", "floor", "log", "log1p", "log2", "log10",
    "neg", "reciprocal", "round", "rsqrt",  "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh",
    "trunc",
]  # fmt: skip

type Unary = Callable[[Tensor], Tensor]


def unary(
    name: str,
    function: np.ufunc | Fused,
    *,
    from_input: Callable[..., Tensor] | None = None,
    from_output: Callable[..., Tensor] | None = None,
    on_integers: Unary | None = None,
) -> Unary:
    """An op whose gradient is `from_input(grad, x)` or `from_output(grad, out)`, and otherwise zero.

    Integers become floats first, unless `on_integers` deals with them.
    """

    def op(input: Tensor) -> Tensor:
        if not isinstance(input, Tensor) or input._array.dtype.kind != "f":
            expect_tensors(name, input)
            return on_integers(input) if on_integers else op(as_float(input))
        edge = (
            (input, from_output, OUTPUT) if from_output else (input, from_input, input) if from_input else (input, zero)
        )
        return pointwise(name, function, (input,), edge)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"{name} of each element."
    return in_place()(method()(op))


def exactly(ufunc: np.ufunc, *numbers: Any) -> Unary:
    return lambda x: clone(x) if x._array.dtype == bool else pointwise(ufunc.__name__, ufunc, (x, *numbers))


@in_place()
@method("neg", "__neg__")
def neg(input: Tensor) -> Tensor:
    return pointwise("neg", np.negative, (input,), (input, neg))


@method("__pos__")
def _positive(self: Tensor) -> Tensor:
    return self


exp = unary("exp", Fused(lambda xp, x: xp.exp(x)), from_output=lambda grad, out: grad * out)
expm1 = unary("expm1", np.expm1, from_output=Fused(lambda xp, grad, out: grad * (out + 1)))
log = unary("log", np.log, from_input=lambda grad, x: grad / x)
log2 = unary("log2", np.log2, from_input=Fused(lambda xp, grad, x: grad / (x * math.log(2))))
log10 = unary("log10", np.log10, from_input=Fused(lambda xp, grad, x: grad / (x * math.log(10))))
log1p = unary("log1p", np.log1p, from_input=Fused(lambda xp, grad, x: grad / (x + 1)))

sqrt = unary("sqrt", np.sqrt, from_output=Fused(lambda xp, grad, out: grad / (2 * out)))
rsqrt = unary(
    "rsqrt", Fused(lambda xp, x: 1 / xp.sqrt(x)), from_output=Fused(lambda xp, grad, out: -0.5 * grad * out * out * out)
)
reciprocal = unary("reciprocal", np.reciprocal, from_output=Fused(lambda xp, grad, out: -grad * out * out))
square = unary("square", np.square, from_input=Fused(lambda xp, grad, x: 2 * x * grad), on_integers=lambda x: x**2)

sin: Unary = unary("sin", np.sin, from_input=lambda grad, x: grad * cos(x))
cos: Unary = unary("cos", np.cos, from_input=lambda grad, x: grad * -sin(x))
tan = unary("tan", np.tan, from_output=Fused(lambda xp, grad, out: grad * (1 + out * out)))
asin = unary("asin", np.arcsin, from_input=Fused(lambda xp, grad, x: grad / xp.sqrt(1 - x * x)))
acos = unary("acos", np.arccos, from_input=Fused(lambda xp, grad, x: -grad / xp.sqrt(1 - x * x)))
atan = unary("atan", np.arctan, from_input=Fused(lambda xp, grad, x: grad / (1 + x * x)))
sinh: Unary = unary("sinh", np.sinh, from_input=lambda grad, x: grad * cosh(x))
cosh: Unary = unary("cosh", np.cosh, from_input=lambda grad, x: grad * sinh(x))
tanh = unary("tanh", Fused(lambda xp, x: xp.tanh(x)), from_output=Fused(lambda xp, grad, out: grad * (1 - out * out)))

sign = unary("sign", Fused(lambda xp, x: xp.where(x > 0, 1, xp.where(x < 0, -1, 0))), on_integers=exactly(np.sign))
abs = unary("abs", np.abs, from_input=lambda grad, x: grad * sign(x), on_integers=exactly(np.abs))
method("__abs__")(abs)

ceil = unary("ceil", np.ceil, on_integers=clone)
floor = unary("floor", np.floor, on_integers=clone)
trunc = unary("trunc", np.trunc, on_integers=clone)
_round = unary("round", np.rint, on_integers=clone)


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
