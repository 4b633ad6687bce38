"""Random tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from .. import backend, dtypes
from ..autograd.aliasing import check_writable
from ..backend.shapes import blocks
from ..backend.types import Array, DType, Shape
from ..generator import Generator, default_generator
from ..tensor import Tensor, wrap
from .arguments import expect_float, new_shape
from .casting import Operand, promote_to_tensors
from .creation import Options, construct, empty_like, like
from .extremes import topk
from .in_place import BLOCK, copy_
from .registry import method

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm",
]  # fmt: skip

_FLOAT64 = dtypes.float64.dtype


def _draw(distribution: str, values: Array, generator: Generator | None) -> Array:
    """Fill a row-major array."""
    if values.dtype.kind != "f":
        raise RuntimeError(f"{distribution} random numbers need a float dtype, but got {dtypes.OURS[values.dtype]}")
    getattr(generator or default_generator, f"fill_{distribution}")(values.reshape(-1))
    return values


def _floats(distribution: str, shape: Shape, generator: Generator | None, options: Options) -> Tensor:
    return construct(
        lambda dtype: _draw(distribution, backend.empty(shape, dtype), generator), dtypes.or_default(None), **options
    )


def _redrawn(self: Tensor, distribution: str, generator: Generator | None, scale: float, shift: float) -> Tensor:
    check_writable(self)
    draws = self.detach() if self._array.flags.c_contiguous else wrap(backend.empty(self.shape, self._array.dtype))
    _draw(distribution, draws._array, generator)
    return copy_(self, draws.mul_(scale).add_(shift))


def rand(
    *sizes: Any, size: Sequence[int] | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Uniform on [0, 1)."""
    return _floats("uniform", new_shape(sizes if size is None else (size,)), generator, options)


def randn(
    *sizes: Any, size: Sequence[int] | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Normal, with mean 0 and deviation 1."""
    return _floats("normal", new_shape(sizes if size is None else (size,)), generator, options)


def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    return _floats("uniform", input.shape, generator, like(input, options))


def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    return _floats("normal", input.shape, generator, like(input, options))


def randint(
    low: int = 0, high: Any = None, size: Any = None, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: integers below `high`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if low >= high:
        raise RuntimeError(f"randint needs low < high, but got {low} and {high}")
    shape, span = new_shape((size,)), int(high) - int(low)

    def draw(dtype: DType) -> Array:
        values = backend.empty((math.prod(shape),), dtype)
        for start in range(0, len(values), BLOCK):
            piece = values[start : start + BLOCK]
            offsets = (generator or default_generator).words(len(piece), wide=span >= 2**28) % np.uint64(span)
            piece[:] = offsets.view(np.int64) + int(low)
        return values.reshape(shape)

    return construct(draw, dtypes.int64.dtype, **options)


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Unpack[Options]) -> Tensor:
    return randint(low, high, input.shape, **like(input, options))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers below n, shuffled."""
    (n,) = new_shape((n,))
    choices = np.arange(n, 1, -1, dtype=np.uint64)
    order = list(range(n))
    for i, jump in enumerate(((generator or default_generator).words(len(choices)) % choices).tolist()):
        order[i], order[i + jump] = order[i + jump], order[i]
    return construct(lambda dtype: np.array(order, dtype), dtypes.int64.dtype, **options)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal samples for numbers and a size, or for tensors of means and deviations."""
    requires_grad = options.pop("requires_grad", False)
    if size is None:
        mean, std = (x.detach() for x in promote_to_tensors(mean, std, to_float=True))
        size, options = backend.broadcast_shape(mean.shape, std.shape), like(mean, options)
    if not np.all(np.asarray(std) >= 0):
        raise RuntimeError("a standard deviation cannot be negative")
    return randn(size, generator=generator, **options).mul_(std).add_(mean).requires_grad_(requires_grad)


def _in_order(self: Tensor, draw: Callable[[tuple[Any, ...], Shape], Any]) -> Tensor:
    """Overwrite piece by piece in row-major order, with `draw(key, shape)`, which spares large temporaries."""
    check_writable(self)
    array = self._array
    for key in blocks(array.shape, tuple(range(array.ndim, 0, -1)), BLOCK) if array.size else ():
        backend.assign(piece := array[key], draw(key, piece.shape)._array)
    return copy_(self, wrap(array))


@method()
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """1 with each element's probability, and otherwise 0."""
    expect_float("bernoulli", input)
    return bernoulli_(empty_like(input), input, generator=generator)


@method()
def bernoulli_(self: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None) -> Tensor:
    chances = p._array if isinstance(p, Tensor) else np.array(p, float)
    if not (chances.min(initial=0) >= 0 and chances.max(initial=0) <= 1):
        raise RuntimeError("probabilities must lie between 0 and 1")
    chances = np.broadcast_to(chances, self.shape)
    return _in_order(
        self, lambda key, shape: rand(shape, generator=generator, dtype=chances.dtype) < wrap(chances[key])
    )


@method()
def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if a > b:
        raise RuntimeError(f"uniform_ needs a <= b, but got {a} and {b}")
    return _redrawn(self, "uniform", generator, b - a, a)


@method()
def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if not std >= 0:
        raise RuntimeError("a standard deviation cannot be negative")
    return _redrawn(self, "normal", generator, std, mean)


@method()
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if lambd <= 0:
        raise RuntimeError(f"exponential_ needs a positive rate, but got {lambd}")
    return _in_order(self, lambda _, shape: (-rand(shape, generator=generator, dtype=_FLOAT64)).log1p() / -lambd)


@method()
def random_(
    self: Tensor, low: int | None = None, high: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Integers as from `randint`. Without bounds, an int64 tensor gets any that are not negative."""
    if low is None and self.dtype is not dtypes.int64:
        raise RuntimeError(f"random_ needs bounds for a {self.dtype} tensor")
    return _in_order(self, lambda _, shape: randint(2**63 if low is None else low, high, shape, generator=generator))


@method()
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    expect_float("multinomial", input)
    weights = input._array
    if weights.ndim not in (1, 2) or num_samples < 1:
        raise RuntimeError(f"multinomial cannot draw {num_samples} samples from weights of shape {weights.shape}")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise RuntimeError("multinomial's weights must be finite and not negative")
    if (np.count_nonzero(weights, axis=-1) < (1 if replacement else num_samples)).any():
        raise RuntimeError(f"multinomial has too few positive weights to draw {num_samples} samples from")
    if not replacement or num_samples == 1:  # the first of several exponential clocks to ring
        return topk(
            input.detach() / exponential_(input.new_empty(input.shape), generator=generator), num_samples
        ).indices
    totals = np.atleast_2d(weights).cumsum(-1, dtype=float)
    draws = rand(len(totals), num_samples, generator=generator, dtype=_FLOAT64)._array
    chosen = [np.searchsorted(row, draw * row[-1], side="right") for row, draw in zip(totals, draws)]
    return wrap(np.array(chosen, np.int64).reshape(*weights.shape[:-1], num_samples))
