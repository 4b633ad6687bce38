"""Convolution and its two gradients. The caller has checked that the shapes belong together."""

import itertools
import math

import numpy as np

from ..shapes import Window, Windows, as_pair
from ..types import SUM, Array, Shape
from . import patches
from .buffers import empty
from .copies import assign, full, row_major, row_major_copy
from .images import as_numbers, channels_last, new_images, with_two_axes
from .loader import Kernels
from .reductions import reduce
from .threads import current_team

PIXELS_PER_BLOCK = 96
PATCH_SPAN = 384
_WIDEST_VECTOR = 16  # in elements

_correlate_by_gemm = Kernels("implicit_gemm", "correlate")
_weight_gradient_by_gemm = Kernels("implicit_gemm", "weight_gradient")
_correlate_by_winograd = Kernels("winograd", "correlate")
_weight_gradient_by_winograd = Kernels("winograd", "weight_gradient")
_slide, _slide_back = Kernels("channelwise", "slide"), Kernels("channelwise", "slide_back")


def _padded(count: int) -> int:
    """Room for `count` elements in whole vectors."""
    return -(-count // _WIDEST_VECTOR) * _WIDEST_VECTOR


def _tile_count(out: Array) -> int:
    return int(len(out) * -(-out.shape[1] // 4) * -(-out.shape[2] // 4))


def _suits_winograd(x: Array, out: Array, windows: Windows, groups: int) -> bool:
    """Whether it saves more multiplications than its transforms cost, by a rough count of both."""
    if groups > 1 or any((window.taps, window.stride, window.dilation) != (3, 1, 1) for window in windows):
        return False
    channels, outputs = x.shape[3], _padded(out.shape[3])
    per_tile = 36 * channels * outputs + 1500 * (_padded(channels) + outputs)
    return bool(
        _tile_count(out) * per_tile + 1500 * channels * outputs < 9 * channels * outputs * math.prod(out.shape[:3])
    )


def _winograd_memory(x: Array, out: Array, threads: int, block: int) -> Array:
    width = _padded(x.shape[3]) + _padded(out.shape[3]) + _WIDEST_VECTOR
    return empty((threads, (36 * block + 2) * width + 72 * _WIDEST_VECTOR), x.dtype)


def _correlate(x: Array, weights: Array, bias: Array | None, out: Array, windows: Windows) -> None:
    """Fill channels-last `out`. The weights are (groups, height, width, channels, outputs)."""
    (groups, height, width, channels, outputs), team, dtype = weights.shape, current_team(), x.dtype
    if not (out.size and x.size and weights.size):
        out[...] = 0 if bias is None else bias
    elif channels == outputs == 1:
        taps = row_major(weights.reshape(groups, -1).T)
        dense = out if out.flags.c_contiguous else empty(out.shape, dtype)
        _slide[dtype](team.board, x, taps, bias, dense, None, 0.0, as_numbers(windows))
        if dense is not out:
            assign(out, dense)
    elif not (_suits_winograd(x, out, windows, groups) and _winograd_stayed_finite(x, weights[0], bias, out, windows)):
        packed = empty((groups, height * width * channels * _padded(outputs)), dtype)
        memory = empty((team.size, PIXELS_PER_BLOCK * (PATCH_SPAN + _WIDEST_VECTOR + _padded(outputs))), dtype)
        _correlate_by_gemm[dtype](team.board, memory, x, weights, packed, bias, out, as_numbers(windows))


def _winograd_stayed_finite(x: Array, weights: Array, bias: Array | None, out: Array, windows: Windows) -> bool:
    """Its transforms would spread an inf or a NaN over a whole tile, so such a result has to be done again."""
    team, channels, outputs = current_team(), x.shape[3], out.shape[3]
    block = (
        24 if channels * outputs <= 128 * 128 else 48
    )  # large filters come from far away, so each should serve more tiles
    filters = empty((36, channels * _padded(outputs) + _WIDEST_VECTOR), x.dtype)
    memory, padding = _winograd_memory(x, out, team.size, block), [window.padding for window in windows]
    weights = weights if weights.strides[3] == weights.itemsize else row_major_copy(weights)
    return bool(_correlate_by_winograd[x.dtype](team.board, memory, x, weights, filters, bias, out, *padding, block))


def _by_group(weight: Array, groups: int) -> Array:
    """(groups, outputs, channels, height, width)."""
    weight = with_two_axes(weight)
    return weight.reshape(groups, len(weight) // groups, *weight.shape[1:])


def _groups_to_merge(weight_shape: Shape, groups: int) -> int:
    """Narrow groups would leave most of a vector idle, so this many are computed as one."""
    width = max(weight_shape[0] // groups, weight_shape[1])
    fitting = range(1, _WIDEST_VECTOR // width + 1) if width > 1 else ()
    return max((count for count in fitting if groups % count == 0), default=1)


def _diagonal_blocks(merged: Array, groups: int, count: int) -> Array:
    """A view of each group's own weights within those of groups that were merged `count` at a time."""
    shape = groups // count, count, len(merged) // groups, count, merged.shape[1] // count, math.prod(merged.shape[2:])
    blocks: Array = np.einsum("agogct->agoct", merged.reshape(shape))
    return blocks


def _with_wide_groups(x: Array, weight: Array, groups: int) -> tuple[Array, int]:
    """The same convolution with fewer groups, and zeros between them. Those would turn an inf in x into NaNs."""
    count = _groups_to_merge(weight.shape, groups)
    if count == 1 or not _is_finite(x):
        return weight, groups
    merged = full((len(weight), count * weight.shape[1], *weight.shape[2:]), 0, weight.dtype)
    blocks = _diagonal_blocks(merged, groups, count)
    blocks[...] = weight.reshape(blocks.shape)
    return merged, groups // count


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(reduce(SUM, array, tuple(range(array.ndim)))))


def convolve(x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int, size: Shape) -> Array:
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
    grad: Array, weight: Array, bias: Array | None, windows: Windows, groups: int, size: Shape
) -> Array:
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


def weight_gradient(x: Array, grad: Array, windows: Windows, groups: int) -> Array:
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
        return row_major(_total(sums).T).reshape(shape)
    if _suits_winograd(x, grad, windows, groups):
        threads, block = min(team.size, _tile_count(grad)), min(128, max(32, (channels + outputs) // 4))
        filters = empty((threads, 36, channels * _padded(outputs) + _WIDEST_VECTOR), x.dtype)
        sums, memory = empty((threads, channels * 9, outputs), x.dtype), _winograd_memory(x, grad, threads, block)
        padding = [window.padding for window in windows]
        _weight_gradient_by_winograd[x.dtype](team.board, memory, x, grad, filters, sums, *padding, block)
        total = _total(sums)
        if _is_finite(total):
            return row_major(total.T).reshape(shape)
    # Threads take whole stretches of the patch if there are plenty, and otherwise a share of the pixels each.
    plenty = groups * taps * channels >= 4 * team.size * PATCH_SPAN
    sums = empty(
        (1 if plenty else min(team.size, math.prod(grad.shape[:3])), groups, taps * channels, outputs), x.dtype
    )
    memory = empty((team.size, 2 * PIXELS_PER_BLOCK * (PATCH_SPAN + _WIDEST_VECTOR)), x.dtype)
    _weight_gradient_by_gemm[x.dtype](team.board, team.scratch.memory, memory, x, grad, sums, as_numbers(windows))
    by_channel = row_major(_total(sums).reshape(groups, taps, channels, outputs).swapaxes(1, 2))
    return row_major(by_channel.transpose(0, 3, 1, 2)).reshape(shape)


def _total(sums: Array) -> Array:
    total: Array = (sums if len(sums) == 1 else reduce(SUM, sums, (0,)))[0]
    return total
