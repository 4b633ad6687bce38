"""What the elementwise ops are built from."""

import sys
from collections.abc import Callable
from typing import Any

from .. import backend
from ..autograd.mode import state
from ..autograd.record import Input, is_recorded, record
from ..backend.expression import RowMath
from ..backend.types import Array, Elementary, Scalar
from ..tensor import Tensor, wrap
from .layout import keep_visible_layout
from .promotion import Promoted, promote_to_tensors


class Fused:
    """A formula `f(xp, *values)` of tensors and numbers, usually a derivative.

    It runs as one compiled pass over memory. When it has to be differentiated itself,
    `xp` is tinygrad_oni instead of NumPy, and each of its steps enters the graph.
    """

    def __init__(self, formula: Callable[..., Any]) -> None:
        self.kernel = backend.Formula(formula)

    def __call__(self, *operands: Promoted) -> Tensor:
        if state.recording and is_recorded(*operands):
            result: Tensor = self.on_tensors(*promote_to_tensors(*operands))
            return result
        return wrap(backend.evaluate(self.kernel, _arrays(operands)))

    def on_tensors(self, *operands: Tensor) -> Any:
        return self.kernel.function(sys.modules["tinygrad_oni"], *operands)


class FusedRows:
    """`Fused` for a row formula, whose first operand has the full shape. It gives a list of results."""

    def __init__(self, formula: Callable[..., Any], *results: int, numbers: int = 0) -> None:
        self.kernel = backend.RowFormula(formula, results or (backend.WHOLE,), numbers)

    def __call__(self, *operands: Promoted) -> list[Tensor]:
        if not (state.recording and is_recorded(*operands)):
            return list(map(wrap, self.values(*operands)))
        xp = RowMath(sys.modules["tinygrad_oni"], lambda x: x.sum(-1, True), _row_peaks)
        values = self.kernel.function(xp, *operands)
        return [
            x.sum_to_size(x.shape[-1]) if kind == backend.PER_COLUMN else x
            for kind, x in zip(self.kernel.results, values if isinstance(values, tuple) else [values])
        ]

    def values(self, *operands: Promoted) -> list[Array]:
        return backend.evaluate_rows(self.kernel, _arrays(operands))


def _row_peaks(x: Tensor) -> Tensor:
    """Formulas only shift by them, which has no effect on a derivative."""
    return x.detach().amax(-1, True)


def _arrays(operands: tuple[Promoted, ...]) -> list[Array | Scalar]:
    return [x._array if isinstance(x, Tensor) else x for x in operands]


def pointwise(name: str, function: Elementary | Fused, operands: tuple[Promoted, ...], *inputs: Input) -> Tensor:
    """Apply and record a function of operands that have one dtype."""
    arrays = _arrays(operands)
    result = (
        backend.evaluate(function.kernel, arrays) if isinstance(function, Fused) else backend.apply(function, *arrays)
    )
    output = record(name, result, *inputs)
    return output if backend.is_row_major(result) else keep_visible_layout(output, operands)


def zero(grad: Tensor) -> Tensor:
    """The rule of a step function."""
    return record("zero", backend.full(grad._array.shape, 0, grad._array.dtype), (grad, zero))
