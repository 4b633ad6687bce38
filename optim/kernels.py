"""Each update rule, once, as one pass over a parameter and its state. The classes and the functions both call these."""

import functools
import math
from typing import Any

import numpy as np

from tinygrad_oni.backend import Formula
from tinygrad_oni.backend.types import Array, DType

_TINY = {np.dtype(kind): float(np.finfo(kind).tiny) for kind in (np.float32, np.float64)}


def _flushed(xp: Any, average: Any, tiny: Any) -> Any:
    """A moving average decays into denormals, which some processors handle a hundred times slower."""
    return xp.where(xp.abs(average) < tiny, 0.0, average)


@Formula
def _sgd(xp: Any, w: Any, grad: Any, sign: Any, decay: Any, lr: Any) -> Any:
    return w - lr * (sign * grad + decay * w)


def sgd(w: Array, grad: Array, lr: float, weight_decay: float = 0.0, maximize: bool = False) -> None:
    _sgd.update((w,), grad, (-1.0 if maximize else 1.0, weight_decay, lr))


@Formula
def _momentum(xp: Any, w: Any, velocity: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, momentum, push, by_velocity, by_grad, tiny = numbers
    grad = sign * grad + decay * w
    velocity = _flushed(xp, momentum * velocity + push * grad, tiny)
    return w + by_velocity * velocity + by_grad * grad, velocity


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
    _momentum.update((w, velocity), grad, numbers)


def _rmsprop_step(xp: Any, w: Any, square: Any, mean: Any, velocity: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, keep, take, centering, momentum, lr, eps, tiny = numbers
    grad = sign * grad + decay * w
    square = _flushed(xp, keep * square + take * grad * grad, tiny)
    if mean is None:
        return w - lr * grad / (xp.sqrt(square) + eps), square
    mean = _flushed(xp, keep * mean + centering * take * grad, tiny)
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
        _rmsprop.update((w, square), grad, numbers)
    else:
        extras = (np.zeros_like(w) if state is None else state for state in (mean, velocity))
        _rmsprop_with_options.update((w, square, *extras), grad, numbers)


def _adam_step(xp: Any, w: Any, m: Any, v: Any, peak: Any, grad: Any, *numbers: Any) -> Any:
    sign, decay, shrink, beta1, rest1, beta2, rest2, rate, eps, tiny = numbers
    grad = sign * grad + decay * w
    m = _flushed(xp, beta1 * m + rest1 * grad, tiny)
    v = _flushed(xp, beta2 * v + rest2 * grad * grad, tiny)
    spread = v if peak is None else xp.maximum(v, peak)
    w = shrink * w - rate * m / (xp.sqrt(spread) + eps)
    return (w, m, v) if peak is None else (w, m, v, spread)


_adam = Formula(lambda xp, w, m, v, *rest: _adam_step(xp, w, m, v, None, *rest))
_amsgrad = Formula(_adam_step)


@functools.lru_cache(maxsize=8)  # all parameters of a group ask for the same
def _adam_numbers(
    dtype: DType,
    step: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
    maximize: bool,
) -> tuple[float, ...]:
    decay, shrink = (0.0, 1 - lr * weight_decay) if decoupled else (weight_decay, 1.0)
    correction = math.sqrt(1 - beta2**step)  # of sqrt(v), moved into the rate and eps to save a division
    rate, sign = lr * correction / (1 - beta1**step), -1.0 if maximize else 1.0
    return sign, decay, shrink, beta1, 1 - beta1, beta2, 1 - beta2, rate, eps * correction, _TINY.get(dtype, 0.0)


def adam(
    w: Array,
    m: Array,
    v: Array,
    grad: Array,
    step: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float = 0.0,
    decoupled: bool = False,
    maximize: bool = False,
    peak: Array | None = None,
) -> None:
    """`step` counts from 1. With `peak`, the largest v so far, this is AMSGrad."""
    numbers = _adam_numbers(w.dtype, step, lr, beta1, beta2, eps, weight_decay, decoupled, maximize)
    if peak is None:
        _adam.update((w, m, v), grad, numbers)
    else:
        _amsgrad.update((w, m, v, peak), grad, numbers)
