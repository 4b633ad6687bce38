"""The ops behind batch, layer, group, instance and RMS normalisation."""

from typing import Any

from .. import backend
from ..autograd.broadcasting import sum_over
from ..autograd.mode import state
from ..autograd.record import record_jointly
from ..backend import PER_COLUMN, WHOLE
from ..backend.types import Array, Shape
from ..tensor import Tensor, wrap
from .arguments import setting
from .pointwise import Fused, FusedRows
from .promotion import Promoted
from .reductions import centered, dot_over

# Along the last axis, with a scale and a shift for each column.


def _deviations(xp: Any, center: bool, x: Any, share: Any, eps: Any) -> Any:
    c = x - xp.sum(x) * share if center else x
    return c, 1 / xp.sqrt(xp.sum(c * c) * share + eps)


def _row_values(xp: Any, center: bool, x: Any, scale: Any, shift: Any, *numbers: Any) -> Any:
    c, inverse = _deviations(xp, center, x, *numbers)
    return c * inverse * scale + shift


def _row_gradients(xp: Any, center: bool, x: Any, grad: Any, scale: Any, share: Any, eps: Any) -> Any:
    (c, inverse), inner = _deviations(xp, center, x, share, eps), grad * scale
    standard = c * inverse
    slope = inner - standard * (xp.sum(inner * c) * inverse * share)
    return inverse * (slope - xp.sum(inner) * share if center else slope), grad * standard, grad


def _row_formulas(center: bool) -> tuple[FusedRows, FusedRows]:
    return (
        FusedRows(lambda xp, *values: _row_values(xp, center, *values), numbers=2),
        FusedRows(lambda xp, *values: _row_gradients(xp, center, *values), WHOLE, PER_COLUMN, PER_COLUMN, numbers=2),
    )


_CENTERED, _UNCENTERED = _row_formulas(True), _row_formulas(False)


def standardize_rows(
    x: Tensor, eps: float, scale: Promoted = 1.0, shift: Promoted = 0.0, center: bool = True
) -> Tensor:
    """scale (x - mean) / sqrt(variance + eps) + shift. The scale and the shift are vectors or numbers."""
    x, numbers = x.contiguous(), (1 / (x._array.shape[-1] or 1), setting("eps", eps))
    forward, backward = _CENTERED if center else _UNCENTERED
    (result,) = forward.values(x, scale, shift, *numbers)
    return record_jointly("normalize", result, (x, scale, shift), _row_rule, backward, x, scale, *numbers)


def _row_rule(grad: Tensor, formula: FusedRows, x: Tensor, *rest: Promoted) -> list[Tensor]:
    return formula(x, grad, *rest)


# Across other axes, with a scale and a shift for each channel.

_inverse_deviation = Fused(lambda xp, squares, count, eps: 1 / xp.sqrt(squares / count + eps))
_scaled = backend.Formula(lambda xp, c, inverse, scale, shift: c * (inverse * scale) + shift)
_input_grad = Fused(
    lambda xp, grad, c, inverse, scale, total, along_c, share: (
        inverse * scale * (grad - share * (total + c * inverse * inverse * along_c))
    )
)


def by_channel(vector: Promoted, ndim: int) -> Any:
    """Its array, shaped to broadcast along dimension 1."""
    return backend.sliced(vector._array, (..., *(None,) * (ndim - 2))) if isinstance(vector, Tensor) else vector


def standardize_channels(
    x: Tensor, axes: Shape, eps: float, scale: Promoted, shift: Promoted
) -> tuple[Tensor, Array, Array]:
    """The same over `axes`. Also gives the sum of x, and that of the squared deviations."""
    total, ndim = backend.reduce(backend.SUM, x._array, axes), x._array.ndim
    c = centered(x, axes, total)  # only a second derivative flows through this node
    squares, size = backend.reduce(backend.DOT, c._array, axes, c._array), x._array.size / (total.size or 1)
    inverse = backend.row_major_copy(squares)
    backend.update(_inverse_deviation.kernel, (inverse,), (inverse,), (size, eps))
    result = backend.evaluate(_scaled, [c._array, inverse, by_channel(scale, ndim), by_channel(shift, ndim)])
    output = record_jointly(
        "normalize", result, (x, scale, shift), _channel_gradients, c, wrap(inverse), scale, axes, size, eps
    )
    return output, total, squares


def _channel_gradients(
    grad: Tensor, c: Tensor, inverse: Tensor, scale: Promoted, axes: Shape, size: float, eps: float
) -> tuple[Tensor, ...]:
    if state.recording:
        kept = inverse._array.shape
        inverse = _inverse_deviation(dot_over(c, c, axes, kept), size, float(eps))
        total, along_c = sum_over(grad, axes, kept), dot_over(grad, c, axes, kept)
        scale = scale.view(kept[1:]) if isinstance(scale, Tensor) else scale
        to_x = _input_grad(grad, c, inverse, scale, total, along_c, 1 / (size or 1))
        return to_x, dot_over(along_c, inverse, (0,), kept[1:2]), sum_over(total, (0,), kept[1:2])
    arrays = grad._array, c._array, inverse._array, by_channel(scale, c._array.ndim)
    sums = backend.reduce(backend.SUM, arrays[0], axes), backend.reduce(backend.DOT, arrays[0], axes, arrays[1])
    to_x = wrap(backend.evaluate(_input_grad.kernel, [*arrays, *sums, 1 / (size or 1)]))
    return to_x, channel_totals(backend.apply("multiply", sums[1], arrays[2])), channel_totals(sums[0])


def channel_totals(sums: Array) -> Tensor:
    return wrap(backend.reshape(sums if sums.shape[0] == 1 else backend.reduce(backend.SUM, sums, (0,)), (-1,)))
