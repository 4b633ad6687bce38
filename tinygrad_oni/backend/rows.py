"""Row formulas the plain way, one array operation at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from .types import LARGEST, PER_COLUMN, SUM, Array, RowFormula


class RowMath:
    """The namespace `xp`, with `sum` and `max` along the last axis."""

    def __init__(self, xp: Any, sum: Callable[[Any], Any], max: Callable[[Any], Any]) -> None:
        self._xp, self.sum, self.max = xp, sum, max

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)


def evaluate_in_steps(
    formula: RowFormula, operands: Sequence[Any], xp: Any, reduce: Callable[..., Array]
) -> list[Array]:
    *leading, last = range(operands[0].ndim)
    largest = LARGEST if operands[0].shape[-1] else SUM  # an empty row has no maximum, and no use for one
    rows = RowMath(xp, lambda x: reduce(SUM, x, (last,)), lambda x: reduce(largest, x, (last,)))
    values = formula.function(rows, *operands)
    return [
        reduce(SUM, x, tuple(leading)).reshape(x.shape[-1]) if kind == PER_COLUMN else x
        for kind, x in zip(formula.results, values if isinstance(values, tuple) else [values])
    ]
