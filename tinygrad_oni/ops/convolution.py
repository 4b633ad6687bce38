"""Convolution, its transpose and its weight gradient: three bilinear maps that are each other's derivatives."""

from .. import backend
from ..arrays import positions
from ..autograd.broadcasting import sum_over
from ..autograd.node import Step
from ..autograd.record import Input, identity, is_recorded, record
from ..backend import Windows
from ..backend.types import Array, Key, Shape
from ..tensor import Tensor, wrap
from .indexing import picked


def _size(x: Tensor) -> Shape:
    return x._array.shape[2:]


def _bias_edge(bias: Tensor | None, result: Array) -> Input:
    return bias, sum_over, (0, *range(2, result.ndim)), result.shape[1:2]


def _laid_out(x: Tensor) -> Tensor:
    """Both gradients read the input and the output's gradient, so a change of layout is made only once."""
    array = backend.for_convolution(x._array)
    return x if array is x._array else record("layout", array, (x, identity))


def _with_laid_out_grad(output: Tensor) -> Tensor:
    if output._node is not None:
        output._node.prepare = Step(_laid_out)
    return output


def convolve(
    x: Tensor, weight: Tensor, windows: Windows, groups: int, size: Shape, bias: Tensor | None = None
) -> Tensor:
    """An output of that spatial size. Inputs beyond the edges count as zero."""
    x = _laid_out(x) if is_recorded(weight) else x
    result = backend.convolve(x._array, weight._array, None if bias is None else bias._array, windows, groups, size)
    output = record(
        "convolution",
        result,
        (weight, _as_output_grad, x, windows, groups),
        _bias_edge(bias, result),
        (x, convolve_transposed, weight, windows, groups, _size(x)),
    )
    return _with_laid_out_grad(output)


def convolve_transposed(
    y: Tensor, weight: Tensor, windows: Windows, groups: int, size: Shape, bias: Tensor | None = None
) -> Tensor:
    """What `convolve` sends back to an input of that size, if y is its output's gradient."""
    y = _laid_out(y) if is_recorded(weight) else y
    result = backend.convolve_transposed(
        y._array, weight._array, None if bias is None else bias._array, windows, groups, size
    )
    output = record(
        "convolution_transposed",
        result,
        (weight, weight_gradient, y, windows, groups),
        _bias_edge(bias, result),
        (y, convolve, weight, windows, groups, _size(y)),
    )
    return _with_laid_out_grad(output)


def weight_gradient(x: Tensor, y: Tensor, windows: Windows, groups: int) -> Tensor:
    """What `convolve` of x sends back to its weight, if y is its output's gradient."""
    return record(
        "convolution_weight_gradient",
        backend.weight_gradient(x._array, y._array, windows, groups),
        (x, lambda weight, y, *rest: convolve_transposed(y, weight, *rest), y, windows, groups, _size(x)),
        (y, lambda weight, x, *rest: convolve(x, weight, *rest), x, windows, groups, _size(y)),
    )


def _as_output_grad(grad: Tensor, x: Tensor, windows: Windows, groups: int) -> Tensor:
    return weight_gradient(x, grad, windows, groups)


def sum_pool(x: Tensor, windows: Windows, size: Shape, factor: float) -> Tensor:
    """Each window's sum, times a factor."""
    result = backend.sum_pool(x._array, windows, size, factor)
    return record("sum_pool", result, (x, _to_windows, windows, _size(x), factor))


def _to_windows(grad: Tensor, windows: Windows, size: Shape, factor: float) -> Tensor:
    result = backend.sum_pool_transposed(grad._array, windows, size, factor)
    return record("sum_pool_backward", result, (grad, sum_pool, windows, _size(grad), factor))


def max_pool(x: Tensor, windows: Windows, size: Shape) -> tuple[Tensor, Tensor]:
    """Each window's maximum, and the tap that it came from."""
    result, taps = backend.max_pool(x._array, windows, size)
    winners = wrap(taps)
    return record("max_pool", result, (x, _to_winners, winners, windows, _size(x))), winners


def _to_winners(grad: Tensor, winners: Tensor, windows: Windows, size: Shape) -> Tensor:
    result = backend.max_pool_transposed(grad._array, winners._array, windows, size)
    return record("max_pool_backward", result, (grad, lambda x, *rest: picked(x, winner_key(*rest)), winners, windows))


def winner_key(winners: Tensor, windows: Windows) -> Key:
    """The index of the winners in the input."""
    batch, channel, *outputs = positions(winners._array.shape)
    taps, places = winners.long(), list[Array]()
    for output, window in reversed(list(zip(outputs, windows))):
        start = wrap(output) * window.stride - window.padding
        places.insert(0, (start + taps % window.taps * window.dilation)._array)
        taps = taps // window.taps
    return batch, channel, *places
