"""Names for the values that cross the backend's boundary."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
type DType = np.dtype[Any]
type Scalar = bool | int | float
type Shape = tuple[int, ...]

GENERAL, PLUS_TRANSPOSE, SYMMETRIC = range(3)  # the forms of `matmul`
SUM, DOT, LARGEST, SMALLEST = range(4)  # the kinds of `reduce`
WHOLE, PER_ROW, PER_COLUMN = range(3)  # the kinds of a RowFormula's results


class Formula:
    """`function(xp, *values)`, which is compiled into one pass over memory.

    The function may use arithmetic, comparisons, and `abs`, `sqrt`, `exp`, `tanh`, `where`, `maximum` and
    `minimum` from `xp`, the NumPy namespace. What else it reads must never change, since it is compiled in.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled: dict[Any, Any] = {}


class RowFormula(Formula):
    """A formula that may also take `xp.sum` and `xp.max` along the last axis, and `xp.log` of what they give.

    `xp.max` may overlook a NaN. Each result is WHOLE, or one value PER_ROW, or is summed to one PER_COLUMN.
    Those of the last kind come last. The last `numbers` operands are always Python numbers, so that what depends
    only on them and on sums is computed once per row.
    """

    def __init__(self, function: Callable[..., Any], results: tuple[int, ...] = (WHOLE,), numbers: int = 0) -> None:
        super().__init__(function)
        self.results, self.numbers = results, numbers
