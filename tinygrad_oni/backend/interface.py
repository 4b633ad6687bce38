"""The whole list of what an array must be able to do. Above the seam, nothing else touches one.

A kind of array is a class, and a backend with a function for each call here. A call goes to the backend of its arrays'
kind. Results are new memory unless they are called views, and their axes may lie in any order. Inf and NaN are
ordinary values. The caller has checked that shapes and indices fit, unless a call says that it raises.
"""

from collections.abc import Sequence
from typing import Any

from .dispatch import call
from .expression import Formula, RowFormula
from .shapes import Windows
from .twister import Twister
from .types import GENERAL, Array, Decomposition, Distribution, DType, Elementary, Key, NDArray, Scalar, Shape

# Making arrays


@call
def empty(shape: Shape, dtype: DType) -> Array:
    """Row-major, with any contents."""


@call
def full(shape: Shape, value: Scalar, dtype: DType) -> Array:
    """Row-major."""


@call
def arange(count: int, dtype: DType) -> Array:
    """0, 1, 2 and so on."""


@call
def draw(target: Array, stream: Twister, distribution: Distribution, low: int = 0, span: int = 0) -> None:
    """Fill a row-major array with random numbers. The integers are `span` different ones, from `low` up."""


# To and from Python


@call
def from_numpy(array: NDArray, /) -> Array:
    """On the same memory, where that is possible."""


@call
def to_numpy(array: Array, /) -> NDArray:
    """The same memory, for a user to keep and write to."""


@call
def read(array: Array, /) -> NDArray:
    """The values, to look at now. Whenever Python depends on them, they come through here."""


@call
def check_range(values: Array, low: float, high: float, error: type[Exception], message: str) -> None:
    """Raise if a value is below `low` or above `high`. The message may name that {value}, and {size}: high + 1."""


# Views and layouts


@call
def reshape(array: Array, shape: Shape, /, *, copy: bool | None = None) -> Array:
    """A view if the strides allow one. Otherwise a copy or, with `copy=False`, a ValueError."""


@call
def permute(array: Array, order: Sequence[int], /) -> Array:
    """A view."""


@call
def swap_axes(array: Array, first: int, second: int, /) -> Array:
    """A view."""


@call
def sliced(array: Array, key: Key, /) -> Array:
    """A view, for a key without arrays that has an ellipsis or leaves an axis. Raises IndexError."""


@call
def unstack(array: Array, /) -> list[Array]:
    """A view for each index of the first of two or more axes."""


@call
def expand(array: Array, shape: Shape) -> Array:
    """A writable view, broadcast to that shape."""


@call
def restride(array: Array, shape: Shape, strides: Shape, offset: int = 0) -> Array:
    """Any view of the same memory, that starts `offset` bytes from the array's first element."""


@call
def address(array: Array, /) -> int:
    """That of its first element."""


@call
def may_overlap(a: Array, b: Array, /) -> bool:
    """Whether their stretches of memory do."""


@call
def is_row_major(array: Array, /) -> bool:
    """Whether it is dense, with its last axis innermost."""


@call
def for_convolution(array: Array) -> Array:
    """The same images in the layout that convolution reads: the array itself if it has that."""


@call
def for_many_products(b: Array) -> Array:
    """The same matrix, laid out to be the right operand of products."""


# Copies


@call
def copy(array: Array, dtype: DType | None = None) -> Array:
    """Dense, with its axes in the same order in memory."""


@call
def row_major_copy(array: Array) -> Array:
    """Dense, with its last axis innermost."""


@call
def assign(target: Array, source: Array) -> None:
    """`target[...] = source`, with broadcasting and casting. The two may overlap."""


# Element by element. Operands broadcast, or raise, and are arrays of one dtype or Python numbers.


@call
def apply(function: Elementary, *operands: Array | Scalar) -> Array:
    """One function."""


@call
def add_into(target: Array, other: Array) -> None:
    """`target += other`, for arrays that do not overlap."""


@call
def evaluate(formula: Formula, operands: Sequence[Array | Scalar]) -> Array:
    """A formula's one result."""


@call
def update(formula: Formula, targets: tuple[Array, ...], inputs: tuple[Array, ...], numbers: tuple[float, ...]) -> None:
    """`targets = formula(xp, *inputs, *numbers)`, for floats of one shape. An input may be a target."""


# Along axes


@call
def evaluate_rows(formula: RowFormula, operands: Sequence[Any]) -> list[Array]:
    """A row formula's results, for floats that broadcast to the first operand."""


@call
def reduce(kind: int, x: Array, axes: Shape, y: Array | None = None) -> Array:
    """Over `axes`, which are kept with length 1, in x's dtype. DOT sums `x * y`. For bools, SUM is "or"."""


@call
def deviation(x: Array, axes: Shape, freedom: float, squared: bool) -> Array:
    """The standard deviation, or its square, of values from which their rounded mean has been subtracted."""


@call
def running(kind: int, x: Array, axis: int, backwards: bool = False) -> Array:
    """The cumulative SUM or PRODUCT."""


@call
def position(kind: int, x: Array, axis: int) -> Array:
    """That of the first NaN, or else of the first LARGEST or SMALLEST element. The axis is kept with length 1."""


@call
def sorting_order(x: Array, axis: int, descending: bool) -> Array:
    """A stable one, in which NaN is the largest value."""


@call
def search_sorted(rows: Array, values: Array) -> Array:
    """For each value in a matrix, how many elements of that row of a sorted matrix do not exceed it."""


# At indices. A key here has at least one array, and an index out of range raises IndexError.


@call
def nonzero(array: Array) -> Array:
    """One row of indices for each element that is not zero."""


@call
def take(array: Array, key: Key) -> Array:
    """`array[key]`."""


@call
def put(target: Array, key: Key, values: Array | Scalar) -> None:
    """`target[key] = values`. Where an index repeats, the last value stays. Raises if the values do not fit."""


@call
def add_at(total: Array, key: Key, values: Array) -> None:
    """`total[key] += values`, where a place that is named twice gets both."""


# Matrices, with any batch axes before their two


@call
def matmul(
    a: Array,
    b: Array,
    addend: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    form: int = GENERAL,
    shift: float = 0.0,
    overwrite: bool = False,
) -> Array:
    """alpha a @ b + beta addend. Raises if the shapes or dtypes do not belong together.

    With PLUS_TRANSPOSE, a + a.mT takes the place of a. SYMMETRIC promises a symmetric result, so that half
    can be mirrored, and adds `shift` to its diagonal. `overwrite` lets the result replace an addend of its shape.
    """


@call
def decompose(name: Decomposition, a: Array, *arguments: Any) -> tuple[Array, ...]:
    """The results of `numpy.linalg`'s function of that name. Raises LinAlgError."""


@call
def eigenvalue_range(s: Array) -> Array:
    """For each positive semi-definite matrix: a bound below, an estimate of the least, and a bound above.

    Rows that are wholly zero do not count. If a matrix is not finite, the bound above is not either.
    """


# Images (batch, channels, ...). `size` is that of the result's last axes.


@call
def convolve(x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int, size: Shape) -> Array:
    """For a weight (outputs, channels / groups, *taps)."""


@call
def convolve_transposed(
    grad: Array, weight: Array, bias: Array | None, windows: Windows, groups: int, size: Shape
) -> Array:
    """The gradient of `convolve` for its input, plus a bias."""


@call
def weight_gradient(x: Array, grad: Array, windows: Windows, groups: int) -> Array:
    """The gradient of `convolve` for its weight."""


@call
def max_pool(x: Array, windows: Windows, size: Shape) -> tuple[Array, Array]:
    """Each window's maximum, and the number of the tap that it came from, as a float."""


@call
def max_pool_transposed(grad: Array, taps: Array, windows: Windows, size: Shape) -> Array:
    """Zeros, with each gradient added at its window's tap."""


@call
def sum_pool(x: Array, windows: Windows, size: Shape, factor: float) -> Array:
    """Each window's sum, times a factor."""


@call
def sum_pool_transposed(grad: Array, windows: Windows, size: Shape, factor: float) -> Array:
    """Zeros, with each gradient times the factor added all over its window."""
