"""Row formulas, in one kernel that finishes each row while it is in the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..expression import PER_COLUMN, PER_ROW, RowFormula, RowMath
from ..types import LARGEST, SUM, NDArray, Scalar, Shape
from .buffers import empty
from .copies import expand, row_major
from .elementwise import SMALLEST_FUSED, loop_of
from .loader import Kernels
from .quiet import quietly
from .reductions import reduce, sum_of_parts
from .threads import current_team

ROWS_PER_CHUNK = 64  # of a partial column sum. A fixed number gives the same result for any thread count

_run_rows = Kernels("rows", "run_rows")


def evaluate_rows(formula: RowFormula, operands: Sequence[Any]) -> list[NDArray]:
    """The formula's results, for floats of one dtype that broadcast to the first operand."""
    first = operands[0]
    if first.size < SMALLEST_FUSED:
        return quietly(_evaluate_in_steps, formula, operands)
    dtype, width, summed = first.dtype, first.shape[-1], formula.results.count(PER_COLUMN)
    rows, results = first.size // width, []
    for kind in formula.results:
        height = -(-rows // ROWS_PER_CHUNK) if kind == PER_COLUMN else rows
        results.append(empty((height, 1 if kind == PER_ROW else width), dtype))
    inputs = len(operands) - formula.numbers
    arrays, numbers = operands[:inputs], tuple(operands[inputs:])
    address = loop_of(formula, dtype, inputs, formula.numbers)[0]
    launch, board, rest = _run_rows[dtype], current_team().board, (inputs + len(results), summed, rows, width, numbers)
    if not launch(board, address, (*arrays, *results), *rest):
        launch(board, address, (*[_as_matrix(x, first.shape) for x in arrays], *results), *rest)
    if first.ndim == 2 and not summed:
        return results
    return [
        sum_of_parts(x) if kind == PER_COLUMN else x.reshape(*first.shape[:-1], -1)
        for kind, x in zip(formula.results, results)
    ]


def _evaluate_in_steps(formula: RowFormula, operands: Sequence[Any]) -> list[NDArray]:
    """The plain way, one array operation at a time."""
    *leading, last = range(operands[0].ndim)
    largest = LARGEST if operands[0].shape[-1] else SUM  # an empty row has no maximum, and no use for one
    rows = RowMath(np, lambda x: reduce(SUM, x, (last,)), lambda x: reduce(largest, x, (last,)))
    values = formula.function(rows, *operands)
    return [
        reduce(SUM, x, tuple(leading)).reshape(x.shape[-1]) if kind == PER_COLUMN else x
        for kind, x in zip(formula.results, values if isinstance(values, tuple) else [values])
    ]


def _as_matrix(operand: NDArray | Scalar, shape: Shape) -> NDArray | Scalar:
    if not isinstance(operand, np.ndarray) or not operand.ndim:
        return operand
    if np.broadcast_shapes(operand.shape, shape) != shape:
        raise RuntimeError(f"shape {operand.shape} does not broadcast to {shape}")
    full = operand if operand.ndim == 1 else expand(operand, (*shape[:-1], operand.shape[-1]))
    return row_major(full).reshape(-1, operand.shape[-1])
