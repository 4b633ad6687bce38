"""Hypothesis strategies for shapes and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from .. import dtypes
from ..backend.types import NDArray, Shape
from ..conversion import to_ndarray
from ..ops.arguments import expect_choice
from ..ops.creation import from_numpy
from ..tensor import Tensor

type Domain = str | tuple[float, float]

DOMAINS = {"any": (-4, 4), "positive": (0.1, 4), "nonzero": (0.1, 4), "unit": (-0.9, 0.9), "probability": (0.05, 0.95)}
LAYOUTS = "contiguous", "transposed", "strided", "reversed"
MOST_DRAWN_ONE_BY_ONE = 32


def shapes(min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 4) -> st.SearchStrategy[Shape]:
    """One shape."""
    return arrays.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side)


@st.composite
def broadcastable_shapes(draw: st.DrawFn, count: int = 2, max_dims: int = 3, max_side: int = 4) -> tuple[Shape, ...]:
    """`count` shapes that broadcast together."""
    full = draw(shapes(max_dims=max_dims, max_side=max_side))

    def part() -> Shape:
        return tuple(1 if draw(st.integers(0, 2)) == 2 else size for size in full[draw(st.integers(0, len(full))) :])

    return tuple(part() for _ in range(count))


@st.composite
def matmul_shapes(
    draw: st.DrawFn, max_batch_dims: int = 2, max_side: int = 4, vectors: bool = True
) -> tuple[Shape, Shape]:
    """Two shapes that `@` accepts."""
    rows, depth, columns = draw(shapes(3, 3, max_side=max_side))
    left, right = draw(broadcastable_shapes(2, max_batch_dims, 3))
    left_vector, right_vector = (vectors and draw(st.integers(0, 4)) == 4 for _ in range(2))
    return (depth,) if left_vector else (*left, rows, depth), (depth,) if right_vector else (*right, depth, columns)


@st.composite
def _values(draw: st.DrawFn, shape: Shape, low: float, high: float, signed: bool) -> NDArray:
    """Round numbers, which find ties and zeros and shrink well, usually moved off their grid by noise."""
    step = 2.0 ** math.floor(math.log2((high - low) / 6))
    grid = math.ceil(low / step), math.floor(high / step)
    noise = draw(st.integers(0, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    if math.prod(shape) <= MOST_DRAWN_ONE_BY_ONE:
        values = step * draw(arrays.arrays(int, shape, elements=st.integers(*grid), fill=st.nothing()))
    else:
        values = step * rng.integers(*grid, shape, endpoint=True)
    if noise:
        shift = step * np.round(rng.uniform(-0.5, 0.5, shape), 4)
        values = np.where((values + shift < low) | (values + shift > high), values - shift, values + shift)
    return np.asarray(values * rng.choice([1, -1], shape) if signed else values)


def laid_out(values: Tensor | NDArray, layout: str) -> Tensor:
    """A copy in memory that is "contiguous", "transposed", "strided" or "reversed"."""
    expect_choice("a layout", layout, *LAYOUTS)
    array = to_ndarray(values)
    if layout == "contiguous" or not array.ndim:
        return from_numpy(array)
    if layout == "transposed":
        return from_numpy(array.copy(order="F"))
    return from_numpy(np.repeat(array, 2, -1)[..., ::2] if layout == "strided" else np.flip(np.flip(array).copy()))


@st.composite
def tensors(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    *,
    domain: Domain = "any",
    dtype: dtypes.DTypeLike = dtypes.float64,
    layouts: Sequence[str] = LAYOUTS,
    requires_grad: bool | None = None,
) -> Tensor:
    """Tensors of a shape, or of a strategy's shapes. Floats require grad unless told otherwise.

    `domain` is (low, high), both included, or one of "any", "positive", "nonzero", "unit" and "probability".
    """
    if isinstance(domain, str):
        expect_choice("domain", domain, *DOMAINS)
    low, high = DOMAINS[domain] if isinstance(domain, str) else domain
    sizes = tuple(shape) if isinstance(shape, tuple | list) else draw(shapes() if shape is None else shape)
    kind = dtypes.to_numpy(dtype)
    if kind.kind == "f":
        values = draw(_values(sizes, low, high, domain == "nonzero")).astype(kind)
    else:
        whole = st.integers(max(math.ceil(low), 0 if kind.kind == "u" else np.iinfo(int).min), math.floor(high))
        values = draw(arrays.arrays(kind, sizes, elements=st.booleans() if kind.kind == "b" else whole))
    result = laid_out(values, draw(st.sampled_from(layouts)))
    return result.requires_grad_(kind.kind == "f" if requires_grad is None else requires_grad)


def tensor_tuples(
    shape_tuples: st.SearchStrategy[Sequence[Shape]], **options: Any
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """One tensor for each of the related shapes that a strategy draws. The options go to `tensors`."""
    return shape_tuples.flatmap(lambda drawn: st.tuples(*[tensors(shape, **options) for shape in drawn]))
