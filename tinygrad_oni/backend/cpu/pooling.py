"""Pooling, and the transposes that carry its gradients back."""

from ..shapes import Windows
from ..types import NDArray, Shape
from .images import as_numbers, channels_last, new_images
from .loader import Kernels
from .threads import current_team

_slide, _slide_back = Kernels("channelwise", "slide"), Kernels("channelwise", "slide_back")


def _pooled(x: NDArray, winners: NDArray | None, windows: Windows, size: Shape, factor: float) -> NDArray:
    images, result = new_images(len(x), x.shape[1], size, x.dtype)
    if images.size:
        _slide[x.dtype](
            current_team().board, channels_last(x), None, None, images, winners, factor, as_numbers(windows)
        )
    return result


def _spread(grad: NDArray, winners: NDArray | None, windows: Windows, size: Shape, factor: float) -> NDArray:
    images, result = new_images(len(grad), grad.shape[1], size, grad.dtype)
    if images.size:
        job = images, channels_last(grad), winners, None, factor, as_numbers(windows)
        _slide_back[grad.dtype](current_team().board, *job)
    return result


def max_pool(x: NDArray, windows: Windows, size: Shape) -> tuple[NDArray, NDArray]:
    """Each window's maximum, and the number of the tap that it came from, as a float."""
    winners, taps = new_images(len(x), x.shape[1], size, x.dtype)
    return _pooled(x, winners, windows, size, 1.0), taps


def max_pool_transposed(grad: NDArray, taps: NDArray, windows: Windows, size: Shape) -> NDArray:
    """Zeros of that size, with each gradient added at its window's tap."""
    return _spread(grad, channels_last(taps), windows, size, 1.0)


def sum_pool(x: NDArray, windows: Windows, size: Shape, factor: float) -> NDArray:
    """Each window's sum, times a factor."""
    return _pooled(x, None, windows, size, factor)


def sum_pool_transposed(grad: NDArray, windows: Windows, size: Shape, factor: float) -> NDArray:
    """Zeros of that size, with each gradient times the factor added all over its window."""
    return _spread(grad, None, windows, size, factor)
