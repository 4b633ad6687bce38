"""Convolution and its two gradients. The caller has checked that the shapes belong together."""

import itertools
import math

import numpy as np

from ..shapes import Window, Windows, as_pair
from ..types import NDArray, Shape
from . import direct, patches, winograd
from .buffers import empty
from .copies import assign, full, row_major
from .images import WIDEST_VECTOR, as_numbers, channels_last, new_images, with_two_axes
from .loader import Kernels
from .reductions import is_finite, sum_of_parts
from .threads import current_team

_slide, _slide_back = Kernels("channelwise", "slide"), Kernels("channelwise", "slide_back")


def _correlate(x: NDArray, weights: NDArray, bias: NDArray | None, out: NDArray, windows: Windows) -> None:
    """Fill channels-last `out`. The weights are (groups, height, width, channels, outputs)."""
    (groups, _, _, channels, outputs), team, dtype = weights.shape, current_team(), x.dtype
    if not (out.size and x.size and weights.size):
        out[...] = 0 if bias is None else bias
    elif channels == outputs == 1:
        taps = row_major(weights.reshape(groups, -1).T)
        dense = out if out.flags.c_contiguous else empty(out.shape, dtype)
        _slide[dtype](team.board, x, taps, bias, dense, None, 0.0, as_numbers(windows))
        if dense is not out:
            assign(out, dense)
    elif not (winograd.suits(x, out, windows, groups) and winograd.correlate(x, weights[0], bias, out, windows)):
        direct.correlate(x, weights, bias, out, windows)


def _by_group(weight: NDArray, groups: int) -> NDArray:
    """(groups, outputs, channels, height, width)."""
    weight = with_two_axes(weight)
    return weight.reshape(groups, len(weight) // groups, *weight.shape[1:])


def _groups_to_merge(weight_shape: Shape, groups: int) -> int:
    """Narrow groups would leave most of a vector idle, so this many are computed as one."""
    width = max(weight_shape[0] // groups, weight_shape[1])
    fitting = range(1, WIDEST_VECTOR // width + 1) if width > 1 else ()
    return max((count for count in fitting if groups % count == 0), default=1)


def _diagonal_blocks(merged: NDArray, groups: int, count: int) -> NDArray:
    """A view of each group's own weights within those of groups that were merged `count` at a time."""
    shape = groups // count, count, len(merged) // groups, count, merged.shape[1] // count, math.prod(merged.shape[2:])
    blocks: NDArray = np.einsum("agogct->agoct", merged.reshape(shape))
    return blocks


def _with_wide_groups(x: NDArray, weight: NDArray, groups: int) -> tuple[NDArray, int]:
    """The same convolution with fewer groups, and zeros between them. Those would turn an inf in x into NaNs."""
    count = _groups_to_merge(weight.shape, groups)
    if count == 1 or not is_finite(x):
        return weight, groups
    merged = full((len(weight), count * weight.shape[1], *weight.shape[2:]), 0, weight.dtype)
    blocks = _diagonal_blocks(merged, groups, count)
    blocks[...] = weight.reshape(blocks.shape)
    return merged, groups // count


def convolve(x: NDArray, weight: NDArray, bias: NDArray | None, windows: Windows, groups: int, size: Shape) -> NDArray:
    if patches.suits(weight.shape, windows, len(x), size, groups):
        return patches.convolve(x, weight, bias, windows, size)
    weight, groups = _with_wide_groups(x, weight, groups)
    images, result = new_images(len(x), len(weight), size, x.dtype)
    weights = row_major(_by_group(weight, groups).transpose(0, 2, 3, 4, 1)).transpose(0, 2, 3, 1, 4)
    _correlate(channels_last(x), weights, None if bias is None else row_major(bias), images, as_pair(windows))
    return result


def _phases(window: Window) -> list[tuple[slice, slice, Window]]:
    """The inputs at each offset within a stride see only some taps, and for them the transpose is a plain convolution.

    Gives those inputs, their taps in reverse, and the window that they have on the output's gradient.
    """
    taps, stride, padding, dilation = window
    phases, skip = [], stride // math.gcd(stride, dilation)
    for offset in range(stride):
        seen = [tap for tap in range(taps) if (offset + padding - tap * dilation) % stride == 0]
        reach = (seen[-1] * dilation - offset - padding) // stride if seen else 0
        chosen = slice(seen[-1], None, -skip) if seen else slice(0)
        phases.append((slice(offset, None, stride), chosen, Window(len(seen), 1, reach, dilation * skip // stride)))
    return phases


def convolve_transposed(
    grad: NDArray, weight: NDArray, bias: NDArray | None, windows: Windows, groups: int, size: Shape
) -> NDArray:
    """The gradient of `convolve` for an input of that size, plus a bias."""
    if patches.suits(weight.shape, windows, len(grad), grad.shape[2:], groups):
        return patches.convolve_transposed(grad, weight, bias, windows, size)
    weight, groups = _with_wide_groups(grad, weight, groups)
    images, result = new_images(len(grad), weight.shape[1] * groups, size, grad.dtype)
    weights = row_major(_by_group(weight, groups).transpose(0, 1, 3, 4, 2)).transpose(0, 2, 3, 1, 4)
    upstream, bias = channels_last(grad), None if bias is None else row_major(bias)
    for down, across in itertools.product(*map(_phases, as_pair(windows))):
        _correlate(upstream, weights[:, down[1], across[1]], bias, images[:, down[0], across[0]], (down[2], across[2]))
    return result


def weight_gradient(x: NDArray, grad: NDArray, windows: Windows, groups: int) -> NDArray:
    """The gradient of `convolve` for its weight."""
    shape = (grad.shape[1], x.shape[1] // groups, *[window.taps for window in windows])
    if not (x.size and grad.size):
        return full(shape, 0, x.dtype)
    if patches.suits(shape, windows, len(x), grad.shape[2:], groups):
        return patches.weight_gradient(x, grad, windows, shape)
    if (count := _groups_to_merge(shape, groups)) > 1:
        merged = weight_gradient(x, grad, windows, groups // count)
        return row_major(_diagonal_blocks(merged, groups, count)).reshape(shape)
    x, grad, windows, team = channels_last(x), channels_last(grad), as_pair(windows), current_team()
    taps, channels, outputs = windows[0].taps * windows[1].taps, shape[1], shape[0] // groups
    if channels == outputs == 1:
        sums = full((team.size, taps, groups), 0, x.dtype)
        _slide_back[x.dtype](team.board, x, grad, None, sums, 0.0, as_numbers(windows))
        return row_major(sum_of_parts(sums).T).reshape(shape)
    if winograd.suits(x, grad, windows, groups) and (total := winograd.weight_gradient(x, grad, windows)) is not None:
        return row_major(total.reshape(-1, outputs).T).reshape(shape)
    by_channel = row_major(direct.weight_gradient(x, grad, windows, groups).swapaxes(1, 2))
    return row_major(by_channel.transpose(0, 3, 1, 2)).reshape(shape)
