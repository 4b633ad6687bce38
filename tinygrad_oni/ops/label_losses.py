"""The commonest losses of a table of scores and its rows' labels, each as one op.

Their formulas take the columns' numbers and the labels as floats. A label that is no column gives an infinite loss.
"""

import functools
import math
from typing import Any, NamedTuple

from .. import backend
from ..arrays import is_anywhere, value_of
from ..autograd.record import record
from ..backend.types import FLOATS, DType, NDArray
from ..conversion import to_ndarray
from ..tensor import Tensor, wrap
from .pointwise import FusedRows
from .softmax import softmax_of

MOST_COLUMNS = 2**24  # that float32 can number
SMALLEST_SEARCHED = 1 << 12  # in a smaller table, an ignored label is left to show as an infinite loss


class LabelLoss(NamedTuple):
    name: str
    per_row: FusedRows
    gradient: FusedRows


def _at_label(xp: Any, x: Any, columns: Any, label: Any) -> Any:
    return xp.max(xp.where(columns == label, x, -math.inf))


def _cross_entropy(xp: Any, x: Any, columns: Any, label: Any, share: Any) -> Any:
    peak = xp.max(x)
    return share * (peak - _at_label(xp, x, columns, label) + xp.log(xp.sum(xp.exp(x - peak))))


def _cross_entropy_grad(xp: Any, x: Any, columns: Any, label: Any, share: Any, grad: Any) -> Any:
    chances = softmax_of(xp, x)
    return share * grad * xp.where(columns == label, chances - 1, chances)


CROSS_ENTROPY = LabelLoss("cross_entropy", FusedRows(_cross_entropy, backend.PER_ROW), FusedRows(_cross_entropy_grad))
NLL = LabelLoss(
    "nll_loss",
    FusedRows(lambda xp, x, columns, label, share: -share * _at_label(xp, x, columns, label), backend.PER_ROW),
    FusedRows(lambda xp, x, columns, label, share, grad: xp.where(columns == label, -share * grad, 0)),
)


@functools.lru_cache(maxsize=64)
def _columns(count: int, dtype: DType) -> NDArray:
    return to_ndarray(range(count), dtype)


def fused_loss(loss: LabelLoss, table: Tensor, target: Tensor, ignore_index: int, reduction: str) -> Tensor | None:
    """None if it is not finite, or if there is anything unusual about the arguments."""
    scores, labels = table._array, target._array
    if scores.ndim != 2 or scores.dtype not in FLOATS:
        return None
    (rows, classes), dtype = scores.shape, scores.dtype
    if labels.shape != (rows,) or labels.dtype.kind != "i" or not (rows and 0 < classes <= MOST_COLUMNS):
        return None
    share: Any = 1 / rows if reduction == "mean" else 1.0
    labels = backend.sliced(labels, (..., None))
    numbers = backend.copy(labels, dtype)
    searched = scores.size >= SMALLEST_SEARCHED or ignore_index >= 0
    if searched and is_anywhere(backend.apply("equal", labels, ignore_index)):
        kept = backend.copy(backend.apply("not_equal", labels, ignore_index), dtype)
        counted = value_of(backend.reduce(backend.SUM, kept, (0,)))
        if not counted:
            return None
        share = backend.apply("divide", kept, counted) if reduction == "mean" else kept
        numbers = backend.apply("multiply", numbers, kept)
    operands = backend.from_numpy(_columns(classes, dtype)), numbers, share
    total = backend.reduce(backend.SUM, backend.evaluate_rows(loss.per_row.kernel, [scores, *operands])[0], (0, 1))
    if not math.isfinite(backend.read(total).item()):
        return None
    return record(loss.name, backend.reshape(total, ()), (table, _gradient, loss.gradient, table, operands))


def _gradient(grad: Tensor, formula: FusedRows, table: Tensor, operands: tuple[Any, ...]) -> Tensor:
    columns, labels, share = operands
    return formula(table, wrap(columns), wrap(labels), share if type(share) is float else wrap(share), grad)[0]
