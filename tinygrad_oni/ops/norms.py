"""Norms of vectors and matrices. At zero, each has the gradient zero."""

import math
from collections.abc import Sequence

from .. import dtypes
from ..backend.shapes import reduced_shape
from ..registry import method, numpy_names
from ..tensor import Tensor
from .arguments import Dims, axes_of, axis_of, expect_choice, expect_float
from .decompositions import svdvals
from .reductions import count, euclidean_length

__all__ = ["norm"]

type Order = float | str | None


def _prepared(x: Tensor, dtype: dtypes.DTypeLike | None) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    expect_float("a norm", x)
    return x


def _power_where_positive(x: Tensor, exponent: float) -> Tensor:
    zero = x == 0
    return (x.masked_fill(zero, 1) ** exponent).masked_fill(zero, 0 if exponent > 0 else math.inf)


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None
) -> Tensor:
    """sum(|x|^ord)^(1/ord) over `dim`. Order 0 counts the non-zeros, and +-inf take the largest or smallest size."""
    x = _prepared(x, dtype)
    axes = axes_of(dim, x.ndim)
    if ord == 2:
        return euclidean_length(x, axes, keepdim)
    sizes = x.abs()
    if math.isinf(ord):
        return (sizes.amax if ord > 0 else sizes.amin)(axes, keepdim)
    if ord in (0, 1):
        return (sizes if ord else sizes.sign()).sum(axes, keepdim)
    return _power_where_positive(_power_where_positive(sizes, ord).sum(axes, keepdim), 1 / ord)


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.DTypeLike | None = None,
) -> Tensor:
    """Of order "fro", "nuc", +-2 (singular values), +-1 (column sums) or +-inf (row sums), over two dimensions."""
    expect_choice("ord", ord, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    x = _prepared(A, dtype)
    if x.ndim < 2 or len(dim) != 2:
        raise RuntimeError(f"a matrix norm needs two dimensions, but got {dim} of shape {x.shape}")
    axes = axes_of(dim, x.ndim)
    if ord == "fro":
        return euclidean_length(x, axes, keepdim)
    matrices = x.movedim([axis_of(d, x.ndim) for d in dim], (-2, -1))
    values = svdvals(matrices) if ord in ("nuc", 2, -2) else matrices.abs().sum(-2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not count(x, axes)):
        return values.sum(-1).reshape(reduced_shape(x.shape, axes, keepdim))
    return (values.amax if ord > 0 else values.amin)(-1).reshape(reduced_shape(x.shape, axes, keepdim))


@numpy_names
def any_norm(
    A: Tensor, ord: Order = None, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None
) -> Tensor:
    """A matrix norm over two dimensions, and a vector norm over one. Without `ord`, the elements' 2-norm."""
    dims = tuple(range(A.ndim)) if dim is None else (dim,) if isinstance(dim, int) else dim
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return matrix_norm(A, ord, dims, keepdim, dtype=dtype)
    if ord is not None and len(dims) != 1:
        raise RuntimeError(f"a norm of order {ord} needs one or two dimensions, but got {dims}")
    return vector_norm(A, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@method()
@numpy_names
def norm(
    input: Tensor, p: Order = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.DTypeLike | None = None
) -> Tensor:
    """The vector norm of order p over `dim`, or with "nuc" the nuclear norm."""
    if isinstance(p, str) and p != "fro":
        return any_norm(input, p, dim, keepdim, dtype=dtype)
    return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)
