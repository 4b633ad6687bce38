"""3x3 convolution of channels-last images by Winograd's method, wherever that is about as accurate as a plain sum.

The kernels skip the tiles whose pixels are uneven. Those are cut out here, and convolved directly.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..shapes import Window, Windows
from ..types import SMALLEST, SUM, NDArray
from . import direct
from .buffers import empty
from .copies import full, row_major_copy
from .elementwise import add_into, apply
from .images import WIDEST_VECTOR, padded
from .loader import Kernels
from .quiet import quietly
from .reductions import is_finite, reduce, sum_of_parts
from .threads import current_team

MOST_TAP_CONTRAST = 32  # between the strongest and the weakest of a filter's nine taps, or of their gradients
ACCIDENTAL_ZEROS = 3  # more weights than this are zero by design
CUT_OUT_ELEMENTS = 1 << 20  # at a time, which keeps them in the cache
_WITHIN_TILE = (Window(3, 1, 0, 1),) * 2

_correlate, _weight_gradient = Kernels("winograd", "correlate"), Kernels("winograd", "weight_gradient")


def _tile_grid(out: NDArray) -> tuple[int, int, int]:
    return len(out), -(-out.shape[1] // 4), -(-out.shape[2] // 4)


def suits(x: NDArray, out: NDArray, windows: Windows, groups: int) -> bool:
    """Whether it saves more multiplications than its transforms cost, by a rough count of both."""
    if groups > 1 or any((window.taps, window.stride, window.dilation) != (3, 1, 1) for window in windows):
        return False
    channels, outputs = x.shape[3], padded(out.shape[3])
    per_tile = 36 * channels * outputs + 1500 * (padded(channels) + outputs)
    cost = math.prod(_tile_grid(out)) * per_tile + 1500 * channels * outputs
    return bool(cost < 9 * channels * outputs * math.prod(out.shape[:3]))


def _workspace(x: NDArray, out: NDArray, threads: int, block: int) -> NDArray:
    width = padded(x.shape[3]) + padded(out.shape[3]) + WIDEST_VECTOR
    return empty((threads, (36 * block + 2) * width + 72 * WIDEST_VECTOR), x.dtype)


def _channel_importance(weights: NDArray) -> NDArray | None:
    """How strongly each input channel is read, or None if a mask or a dominant tap makes the windows misleading."""
    magnitudes = apply("absolute", weights)
    taps = reduce(SUM, magnitudes, (2,)).reshape(9, -1)
    if not (taps.min(0) >= taps.max(0) / MOST_TAP_CONTRAST).all():
        return None
    if not reduce(SMALLEST, magnitudes, (0, 1, 2, 3)).item() and np.count_nonzero(weights == 0) > ACCIDENTAL_ZEROS:
        return None
    return reduce(SUM, magnitudes, (0, 1, 3)).ravel()


def _skipped_tiles(skipped: NDArray, x: NDArray, out: NDArray) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """In batches: each one's image, and its first row and column."""
    numbers, batch = np.flatnonzero(skipped), 1 + CUT_OUT_ELEMENTS // (36 * x.shape[3] + 16 * out.shape[3])
    for start in range(0, len(numbers), batch):
        image, down, across = np.unravel_index(numbers[start : start + batch], skipped.shape)
        yield image, 4 * down, 4 * across


def _squares(
    images: NDArray, image: NDArray, top: NDArray, left: NDArray, side: int
) -> tuple[tuple[NDArray, ...], NDArray]:
    """The index of squares of pixels, and which of those pixels exist."""
    steps = np.arange(side)
    key = np.broadcast_arrays(image[:, None, None], top[:, None, None] + steps[:, None], left[:, None, None] + steps)
    return key, (key[1] >= 0) & (key[1] < images.shape[1]) & (key[2] >= 0) & (key[2] < images.shape[2])


def _cut_out(images: NDArray, image: NDArray, top: NDArray, left: NDArray, side: int) -> NDArray:
    key, inside = _squares(images, image, top, left, side)
    squares = empty((*inside.shape, images.shape[3]), images.dtype)
    pixels = np.ravel_multi_index(key, images.shape[:3], "clip")
    images.reshape(-1, images.shape[3]).take(pixels, 0, squares, "clip")
    squares[~inside] = 0
    return squares


def correlate(x: NDArray, weights: NDArray, bias: NDArray | None, out: NDArray, windows: Windows) -> bool:
    """Fill `out`, or say that these values need the direct method. The weights are (3, 3, channels, outputs)."""
    team, channels, outputs = current_team(), x.shape[3], out.shape[3]
    weights = weights if weights.strides[3] == weights.itemsize else row_major_copy(weights)
    if (importance := _channel_importance(weights)) is None:
        return False
    block = 24 if channels * outputs <= 128 * 128 else 48  # large filters come from far away, so use each more often
    filters = empty((36, channels * padded(outputs) + WIDEST_VECTOR), x.dtype)
    memory, skipped = _workspace(x, out, team.size, block), empty(_tile_grid(out), np.dtype(np.int64))
    top, left = (window.padding for window in windows)
    job = memory, x, weights, filters, importance, bias, out, skipped, top, left, block
    if not _correlate[x.dtype](team.board, *job):
        return False  # the transforms have spread an inf or a NaN over its tile
    for image, row, column in _skipped_tiles(skipped, x, out):
        tiles, (key, inside) = empty((len(image), 4, 4, outputs), x.dtype), _squares(out, image, row, column, 4)
        direct.correlate(_cut_out(x, image, row - top, column - left, 6), weights[None], bias, tiles, _WITHIN_TILE)
        out[*[index[inside] for index in key]] = tiles[inside]
    return True


def weight_gradient(x: NDArray, grad: NDArray, windows: Windows) -> NDArray | None:
    """As (channels, taps, outputs), or None if these values need the direct method."""
    team, channels, outputs = current_team(), x.shape[3], grad.shape[3]
    skipped, (top, left) = empty(_tile_grid(grad), np.dtype(np.int64)), (window.padding for window in windows)
    threads, block = min(team.size, skipped.size), min(128, max(32, (channels + outputs) // 4))
    filters = empty((threads, 36, channels * padded(outputs) + WIDEST_VECTOR), x.dtype)
    sums, memory = empty((threads, channels, 9, outputs), x.dtype), _workspace(x, grad, threads, block)
    overlaps = full((threads, 2 * WIDEST_VECTOR), 0, x.dtype)  # the threads' rows share no cache line
    _weight_gradient[x.dtype](team.board, memory, x, grad, filters, sums, overlaps, skipped, top, left, block)
    total, (*taps, error) = sum_of_parts(sums), quietly(overlaps.sum, 0)[:10].tolist()
    if not error <= MOST_TAP_CONTRAST * min(taps):
        return None
    for image, row, column in _skipped_tiles(skipped, x, grad):
        tiles = _cut_out(x, image, row - top, column - left, 6), _cut_out(grad, image, row, column, 4)
        add_into(total, direct.weight_gradient(*tiles, _WITHIN_TILE, 1)[0].swapaxes(0, 1))
    return total if is_finite(total) else None
