"""The op behind batch, layer, group, instance and RMS normalisation."""

from .. import backend
from ..autograd.mode import state
from ..autograd.record import record_jointly
from ..backend.types import Array, Shape
from ..tensor import Tensor, wrap
from .casting import Promoted
from .pointwise import Fused
from .reductions import centered, count, dot_over, sum_over

_inverse_deviation = Fused(lambda xp, squares, count, eps: 1 / xp.sqrt(squares / count + eps))
_scaled = backend.Formula(lambda xp, c, inverse, scale, shift: c * (inverse * scale) + shift)
_input_grad = Fused(
    lambda xp, grad, c, inverse, scale, total, along_c, share: (
        inverse * scale * (grad - share * (total + c * inverse * inverse * along_c))
    )
)


def standardize(
    x: Tensor, axes: Shape, eps: float, scale: Promoted = 1.0, shift: Promoted = 0.0, center: bool = True
) -> tuple[Tensor, Array | None, Array]:
    """scale (x - mean) / sqrt(variance + eps) + shift, where scale and shift are constant along `axes`.

    Also gives the sum of x, if it was centred, and the sum of the squared deviations.
    """
    total = backend.reduce(backend.SUM, x._array, axes) if center else None
    c = centered(x, axes, total) if center else x  # only a second derivative flows through this node
    squares, size = backend.reduce(backend.DOT, c._array, axes, c._array), float(count(x, axes))
    inverse = _inverse_deviation(wrap(squares), size, float(eps))
    result = _scaled.evaluate(
        [c._array, inverse._array, *[v._array if isinstance(v, Tensor) else v for v in (scale, shift)]]
    )
    return (
        record_jointly("normalize", result, (x, scale, shift), _gradients, c, inverse, scale, axes, eps, center),
        total,
        squares,
    )


def _gradients(
    grad: Tensor, c: Tensor, inverse: Tensor, scale: Promoted, axes: Shape, eps: float, center: bool
) -> tuple[Tensor, ...]:
    kept, size = inverse._array.shape, float(count(c, axes))
    if state.recording:
        inverse = _inverse_deviation(dot_over(c, c, axes, kept), size, float(eps))
    total, along_c = sum_over(grad, axes, kept), dot_over(grad, c, axes, kept)
    return (
        _input_grad(grad, c, inverse, scale, total if center else 0.0, along_c, 1 / (size or 1)),
        along_c * inverse,
        total,
    )
