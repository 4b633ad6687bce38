"""Names for the values that cross the seam."""

from typing import Any, Literal, Protocol

import numpy as np

type NDArray = np.ndarray[tuple[Any, ...], np.dtype[Any]]  # what the CPU computes on, and what users exchange with us
type DType = np.dtype[Any]
type Scalar = bool | int | float
type Shape = tuple[int, ...]
type Key = tuple[Any, ...]  # an index: ints, slices, None, ... and, to pick elements, arrays of int64 or bool


class Array(Protocol):
    """All that can be seen of an array above the seam. The rest is a call in `interface.py`."""

    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...  # in bytes
    @property
    def dtype(self) -> DType: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...


FLOAT32, FLOAT64, INDEX, BOOL = map(np.dtype, ["float32", "float64", "int64", "bool"])
FLOATS = frozenset([FLOAT32, FLOAT64])  # the dtypes that have gradients

GENERAL, PLUS_TRANSPOSE, SYMMETRIC = range(3)  # the forms of `matmul`
SUM, DOT, LARGEST, SMALLEST, PRODUCT = range(5)  # the kinds of `reduce`

# What `apply` can do. Each means what NumPy's ufunc of that name does.
type Elementary = Literal[
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "power", "maximum", "minimum",
    "arctan2", "logaddexp", "negative", "absolute", "sign", "reciprocal", "square", "sqrt", "cbrt", "expm1", "log",
    "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "ceil", "floor",
    "trunc", "rint", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isfinite", "isinf",
    "isnan", "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor",
    "invert",
]  # fmt: skip
type Decomposition = Literal["inv", "solve", "det", "slogdet", "cholesky", "qr", "eigh", "svd", "svdvals"]
type Distribution = Literal["uniform", "normal", "integers", "permutation"]


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive definite, or is not finite."""
