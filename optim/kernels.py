"""Each update rule, once, as one pass over a parameter and its state. The classes and the functions both call these."""

from collections.abc import Callable
from typing import Any

from tinygrad_oni import backend, finfo
from tinygrad_oni.backend import Formula
from tinygrad_oni.backend.types import FLOATS, Array

_TINY = {dtype: finfo(dtype).tiny for dtype in FLOATS}


def _flushed(xp: Any, average: Any, tiny: Any) -> Any:
    """A moving average decays into denormals, which some processors handle a hundred times slower."""
    return xp.where(xp.abs(average) < tiny, 0.0, average)


def _plus(xp: Any, total: Any, factor: Any, term: Any) -> Any:
    """A term whose factor is 0 is left out, since it may be infinite."""
    return xp.where(factor == 0, total, total + factor * term)


@Formula
def _sgd(xp: Any, w: Any, grad: Any, sign: Any, decay: Any, lr: Any) -> Any:
    return w - lr * _plus(xp, sign * grad, decay, w)


def sgd(w: Array, grad: Array, lr: float, weight_decay: float = 0.0, maximize: bool = False) -> None:
    backend.update(_sgd, (w,), (w, grad), (-1.0 if maximize else 1.0, weight_decay, lr))


@Formula
def _momentum(xp: Any, w: Any, velocity: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, momentum, push, by_velocity, by_grad, tiny = numbers
    grad = _plus(xp, sign * grad, decay, w)
    velocity = _flushed(xp, momentum * velocity + push * grad, tiny)
    return _plus(xp, w + by_velocity * velocity, by_grad, grad), velocity


def momentum(
    w: Array,
    velocity: Array,
    grad: Array,
    momentum: float,
    push: float,
    by_velocity: float,
    by_grad: float = 0.0,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> None:
    """velocity = momentum velocity + push grad, and then w += by_velocity velocity + by_grad grad."""
    numbers = -1.0 if maximize else 1.0, weight_decay, momentum, push, by_velocity, by_grad, _TINY.get(w.dtype, 0.0)
    backend.update(_momentum, (w, velocity), (w, velocity, grad), numbers)


def _rmsprop_step(xp: Any, w: Any, square: Any, mean: Any, velocity: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, keep, take, centering, momentum, lr, eps, tiny = numbers
    grad = _plus(xp, sign * grad, decay, w)
    square = _flushed(xp, keep * square + take * grad * grad, tiny)
    if mean is None:
        return w - lr * grad / (xp.sqrt(square) + eps), square
    mean = _flushed(xp, _plus(xp, keep * mean, centering * take, grad), tiny)
    velocity = _flushed(xp, momentum * velocity + grad / (xp.sqrt(square - mean * mean) + eps), tiny)
    return w - lr * velocity, square, mean, velocity


_rmsprop = Formula(lambda xp, w, square, *rest: _rmsprop_step(xp, w, square, None, None, *rest))
_rmsprop_with_options = Formula(_rmsprop_step)


def rmsprop(
    w: Array,
    square: Array,
    grad: Array,
    lr: float,
    keep: float,
    take: float,
    eps: float,
    weight_decay: float = 0.0,
    maximize: bool = False,
    mean: Array | None = None,
    velocity: Array | None = None,
    momentum: float = 0.0,
) -> None:
    """square = keep square + take grad^2. With both at 1, that is AdaGrad."""
    sign, centering = -1.0 if maximize else 1.0, float(mean is not None)
    numbers = sign, weight_decay, keep, take, centering, momentum, lr, eps, _TINY.get(w.dtype, 0.0)
    if mean is None and velocity is None:
        backend.update(_rmsprop, (w, square), (w, square, grad), numbers)
    else:
        extras = tuple(backend.full(w.shape, 0, w.dtype) if state is None else state for state in (mean, velocity))
        backend.update(_rmsprop_with_options, (w, square, *extras), (w, square, *extras, grad), numbers)


def _adam_step(xp: Any, w: Any, m: Any, v: Any, peak: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, shrink, beta1, rest1, beta2, rest2, rate, eps, tiny = numbers
    grad = _plus(xp, sign * grad, decay, w)
    m = _flushed(xp, beta1 * m + rest1 * grad, tiny)
    v = _flushed(xp, beta2 * v + rest2 * grad * grad, tiny)
    spread = v if peak is None else xp.maximum(v, peak)
    w = shrink * w - rate * m / (xp.sqrt(spread) + eps)
    return (w, m, v) if peak is None else (w, m, v, spread)


_adam = Formula(lambda xp, w, m, v, *rest: _adam_step(xp, w, m, v, None, *rest))
_amsgrad = Formula(_adam_step)


def adam(
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float = 0.0,
    decoupled: bool = False,
    maximize: bool = False,
) -> Callable[[tuple[Array, ...], Array, int], None]:
    """`update((w, m, v), grad, step)`, where `step` counts from 1. With the largest v so far as a fourth, AMSGrad."""
    decay, shrink = (0.0, 1 - lr * weight_decay) if decoupled else (weight_decay, 1.0)
    fixed = -1.0 if maximize else 1.0, decay, shrink, beta1, 1 - beta1, beta2, 1 - beta2

    def update(state: tuple[Array, ...], grad: Array, step: int) -> None:
        correction = (1 - beta2**step) ** 0.5  # of sqrt(v), moved into the rate and eps to save a division
        numbers = lr * correction / (1 - beta1**step), eps * correction, _TINY.get(grad.dtype, 0.0)
        backend.update(_adam if len(state) == 3 else _amsgrad, state, (*state, grad), fixed + numbers)

    return update
