"""Nonlinearities that run as one pass forward and one backward."""

import functools
import math
from itertools import zip_longest
from typing import Any

from .. import backend
from ..autograd.record import record
from ..tensor import Tensor
from .arguments import expect_float, setting
from .pointwise import Fused, pointwise
from .unary import exactly, unary

__all__ = ["erf", "relu", "sigmoid"]

_ERF_SATURATES = 6.0


def logistic(xp: Any, x: Any) -> Any:
    return sigmoid(x) if isinstance(x, Tensor) else 1 / (1 + xp.exp(-x))


@functools.cache
def _erfc_series(degree: int) -> list[float]:
    """A polynomial for erfc(z) exp(z^2), in a u that goes from 1 to -1 as z goes from 0 to saturation."""

    def scaled_erfc(u: float) -> float:
        z = 16 / (3 * u + 5) - 2
        return math.erfc(z) * math.exp(z * z)

    angles = [math.pi * (k + 0.5) / (degree + 1) for k in range(degree + 1)]
    values, series = [scaled_erfc(math.cos(angle)) for angle in angles], [0.0] * (degree + 1)
    before, chebyshev = [0, 1], [1]  # the coefficients of T(n - 1) and T(n), where T(-1) = T(1)
    for n in range(degree + 1):
        weight = math.sumprod(values, [math.cos(n * angle) for angle in angles]) * (2 if n else 1) / (degree + 1)
        series = [total + weight * c for total, c in zip_longest(series, chebyshev, fillvalue=0)]
        before, chebyshev = chebyshev, [2 * a - b for a, b in zip_longest([0, *chebyshev], before, fillvalue=0)]
    return series


def _erfc_of_size(xp: Any, x: Any, bell: Any) -> Any:
    """erfc(|x|), given exp(-x^2)."""
    u = 16 / 3 / (xp.minimum(xp.abs(x), _ERF_SATURATES) + 2) - 5 / 3
    *rest, series = _erfc_series(8 if x.itemsize == 4 else 20)
    for coefficient in reversed(rest):
        series = series * u + coefficient
    return series * bell


def _erf(xp: Any, x: Any) -> Any:
    series = 0.0  # near 0, where 1 - erfc would cancel
    for n in reversed(range(6 if x.itemsize == 4 else 12)):
        series = series * x * x + 2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1))
    tail = _erfc_of_size(xp, x, xp.exp(-x * x))
    return xp.where(xp.abs(x) < 0.5, x * series, xp.where(x < 0, tail - 1, 1 - tail))


def _normal_cdf(xp: Any, x: Any) -> Any:
    if isinstance(x, Tensor):
        return 0.5 + 0.5 * erf(x / math.sqrt(2))
    tail = 0.5 * _erfc_of_size(xp, x * math.sqrt(0.5), xp.exp(-0.5 * x * x))
    return xp.where(x < 0, tail, 1 - tail)


relu = unary(
    "relu",
    Fused(lambda xp, x: xp.where(x < 0, 0, x)),
    from_output=Fused(lambda xp, grad, out: xp.where(out <= 0, 0, grad)),
    on_integers=exactly("maximum", 0),
)
sigmoid = unary("sigmoid", Fused(logistic), from_output=Fused(lambda xp, grad, out: grad * (1 - out) * out))
erf = unary("erf", Fused(_erf), from_input=Fused(lambda xp, grad, x: grad * (2 / math.sqrt(math.pi)) * xp.exp(-x * x)))


class Activation:
    """A formula of a tensor and some numbers, and the formula of its gradient."""

    def __init__(self, name: str, forward: Any, backward: Any) -> None:
        self.name, self.forward, self.backward = name, Fused(forward), Fused(backward)

    def __call__(self, x: Tensor, *numbers: float) -> Tensor:
        expect_float(self.name, x)
        operands: tuple[Any, ...] = x, *[setting(f"a setting of {self.name}", number) for number in numbers]
        return pointwise(self.name, self.forward, operands, (x, self.backward, *operands))


def _gated_grad(grad: Any, gate: Any, x: Any, inner_slope: Any) -> Any:
    """Of x * gate, where gate = sigmoid(inner(x))."""
    return grad * gate * (1 + x * (1 - gate) * inner_slope)


_TANH_LINEAR = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2 u)
_TANH_CUBIC = 0.044715 * _TANH_LINEAR


def _tanh_gate(xp: Any, x: Any) -> Any:
    return logistic(xp, x * (_TANH_LINEAR + _TANH_CUBIC * x * x))


leaky_relu = Activation(
    "leaky_relu",
    lambda xp, x, slope: xp.where(x > 0, x, x * slope),
    lambda xp, grad, x, slope: xp.where(x > 0, grad, grad * slope),
)
negative_part = Activation(
    "negative_part", lambda xp, x: xp.where(x > 0, 0, x), lambda xp, grad, x: xp.where(x > 0, 0, grad)
)
hardtanh = Activation(
    "hardtanh",
    lambda xp, x, low, high: xp.minimum(xp.maximum(x, low), high),
    lambda xp, grad, x, low, high: xp.where((x <= low) | (x >= high), 0, grad),
)
silu = Activation(
    "silu", lambda xp, x: x * logistic(xp, x), lambda xp, grad, x: _gated_grad(grad, logistic(xp, x), x, 1)
)
gelu = Activation(
    "gelu",
    lambda xp, x: x * _normal_cdf(xp, x),
    lambda xp, grad, x: grad * (_normal_cdf(xp, x) + x * xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))),
)
tanh_gelu = Activation(
    "gelu",
    lambda xp, x: x * _tanh_gate(xp, x),
    lambda xp, grad, x: _gated_grad(grad, _tanh_gate(xp, x), x, _TANH_LINEAR + 3 * _TANH_CUBIC * x * x),
)

_decay = backend.Formula(lambda xp, x, beta: xp.exp(-xp.abs(beta * x)))
_softplus = backend.Formula(
    lambda xp, x, rest, beta, limit: xp.where(beta * x > limit, x, (xp.maximum(beta * x, 0) + rest) / beta)
)
_softplus_grad = Fused(lambda xp, grad, x, beta, limit: xp.where(beta * x > limit, grad, grad * logistic(xp, beta * x)))


def softplus(x: Tensor, beta: float, limit: float) -> Tensor:
    """log(1 + exp(beta x)) / beta, and x itself where beta x exceeds the limit."""
    expect_float("softplus", x)
    beta, limit = setting("beta", beta), setting("threshold", limit)
    rest = backend.apply("log1p", backend.evaluate(_decay, [x._array, beta]))
    return record(
        "softplus", backend.evaluate(_softplus, [x._array, rest, beta, limit]), (x, _softplus_grad, x, beta, limit)
    )
