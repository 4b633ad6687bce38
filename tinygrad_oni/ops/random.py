"""Random tensors."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from .. import backend, dtypes
from ..autograd.aliasing import check_writable
from ..backend.shapes import blocks
from ..backend.types import FLOAT64, FLOATS, INDEX, Array, Distribution, DType, Shape
from ..conversion import to_array
from ..generator import Generator, default_generator
from ..registry import method
from ..tensor import Tensor, wrap
from .arguments import expect_float, expect_nowhere, new_shape
from .creation import Options, as_tensor, construct, empty_like, like
from .extremes import topk
from .in_place import BLOCK, copy_
from .promotion import Operand, promote_to_tensors

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm",
]  # fmt: skip


def _draw(distribution: Distribution, values: Array, generator: Generator | None) -> Array:
    """Fill a row-major array."""
    if values.dtype not in FLOATS:
        raise RuntimeError(f"{distribution} random numbers need a float dtype, but got {dtypes.OURS[values.dtype]}")
    backend.draw(values, (generator or default_generator)._stream, distribution)
    return values


def _floats(distribution: Distribution, shape: Shape, generator: Generator | None, options: Options) -> Tensor:
    return construct(
        lambda dtype: _draw(distribution, backend.empty(shape, dtype), generator), dtypes.or_default(None), **options
    )


def _redrawn(
    self: Tensor, distribution: Distribution, generator: Generator | None, scale: float, shift: float
) -> Tensor:
    check_writable(self)
    draws = self.detach() if backend.is_row_major(self._array) else wrap(backend.empty(self.shape, self._array.dtype))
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
        values = backend.empty(shape, dtype)
        backend.draw(values, (generator or default_generator)._stream, "integers", int(low), span)
        return values

    return construct(draw, dtypes.int64.dtype, **options)


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Unpack[Options]) -> Tensor:
    return randint(low, high, input.shape, **like(input, options))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers below n, shuffled."""
    (n,) = new_shape((n,))
    order = backend.empty((n,), INDEX)
    backend.draw(order, (generator or default_generator)._stream, "permutation")
    return construct(lambda dtype: backend.copy(order, dtype), INDEX, **options)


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
    expect_nowhere(~(as_tensor(std) >= 0), "a standard deviation cannot be negative")
    return randn(size, generator=generator, **options).mul_(std).add_(mean).requires_grad_(requires_grad)


def _in_order(self: Tensor, draw: Callable[[tuple[Any, ...], Shape], Any]) -> Tensor:
    """Overwrite piece by piece in row-major order, with `draw(key, shape)`, which spares large temporaries."""
    check_writable(self)
    array = self._array
    for key in blocks(array.shape, tuple(range(array.ndim, 0, -1)), BLOCK) if array.size else ():
        backend.assign(piece := backend.sliced(array, key), draw(key, piece.shape)._array)
    return copy_(self, wrap(array))


@method()
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """1 with each element's probability, and otherwise 0."""
    expect_float("bernoulli", input)
    return bernoulli_(empty_like(input), input, generator=generator)


@method()
def bernoulli_(self: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None) -> Tensor:
    given = wrap(p._array if isinstance(p, Tensor) else to_array(p, FLOAT64))
    expect_nowhere(~((given >= 0) & (given <= 1)), "probabilities must lie between 0 and 1")
    chances = given.expand(self.shape)
    return _in_order(self, lambda key, shape: rand(shape, generator=generator, dtype=given.dtype) < chances[key])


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
    return _in_order(self, lambda _, shape: (-rand(shape, generator=generator, dtype=FLOAT64)).log1p() / -lambd)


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
    weights = wrap(input._array)
    if weights.ndim not in (1, 2) or num_samples < 1:
        raise RuntimeError(f"multinomial cannot draw {num_samples} samples from weights of shape {weights.shape}")
    expect_nowhere(~weights.isfinite() | (weights < 0), "multinomial's weights must be finite and not negative")
    too_few = weights.count_nonzero(-1) < (1 if replacement else num_samples)
    expect_nowhere(too_few, f"multinomial has too few positive weights to draw {num_samples} samples from")
    if not replacement or num_samples == 1:  # the first of several exponential clocks to ring
        return topk(weights / exponential_(empty_like(weights), generator=generator), num_samples).indices
    totals = (weights if weights.ndim == 2 else weights[None]).cumsum(-1, dtype=FLOAT64)
    draws = rand(len(totals), num_samples, generator=generator, dtype=FLOAT64) * totals[:, -1:]
    return wrap(backend.reshape(backend.search_sorted(totals._array, draws._array), (*weights.shape[:-1], num_samples)))
