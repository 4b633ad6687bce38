"""Convolution as a plain product with a matrix of patches, (channels * taps, pixels).

The other methods rearrange the weights, and this one the images, so it suits deep layers with few pixels.
"""

import functools
import itertools
import math
from typing import Any

from ..shapes import Windows, as_pair
from ..types import NDArray, Shape
from .copies import assign, full, restride, row_major, row_major_copy
from .elementwise import add_into, apply
from .images import channels_last, new_images
from .products import matmul

SMALLEST_WEIGHT = 1 << 15  # below this, rearranging it costs less than the further calls here


def suits(weight_shape: Shape, windows: Windows, batch: int, size: Shape, groups: int) -> bool:
    """For the convolution whose output has that size. Wide margins would make the padded images too large."""
    return (
        groups == 1
        and 0 < batch * math.prod(size) <= weight_shape[0]
        and math.prod(weight_shape) >= SMALLEST_WEIGHT
        and all(window.padding <= window.taps for window in windows)
    )


@functools.lru_cache(maxsize=256)
def _geometry(shape: Shape, itemsize: int, windows: Windows, size: Shape) -> tuple[Shape, Any, Shape, Shape]:
    """The shape that has room for the images and all windows, the images' index in it, and the windows' view of it."""
    (count, *lengths, channels), windows, size = shape, as_pair(windows), (1, *size)[-2:]
    height, width = (
        max(length + w.padding, (outputs - 1) * w.stride + (w.taps - 1) * w.dilation + 1)
        for length, outputs, w in zip(lengths, size, windows)
    )
    inside = slice(None), *[slice(w.padding, w.padding + length) for length, w in zip(lengths, windows)]
    (down, across), pixel = windows, channels * itemsize
    line = width * pixel
    steps = line * down.dilation, pixel * across.dilation, height * line, line * down.stride, pixel * across.stride
    return (
        (count, height, width, channels),
        inside,
        (down.taps, across.taps, count, *size, channels),
        (*steps, itemsize),
    )


def _canvas(images: NDArray, windows: Windows, size: Shape) -> tuple[NDArray, NDArray]:
    """Zeros, seen as the place of the images and as (taps, taps, N, H, W, channels)."""
    shape, inside, view_shape, view_strides = _geometry(images.shape, images.itemsize, windows, size)
    canvas = full(shape, 0, images.dtype)
    return canvas[inside], restride(canvas, view_shape, view_strides)


def _patches(x: NDArray, windows: Windows, size: Shape) -> NDArray:
    images = channels_last(x)
    inside, seen = _canvas(images, windows, size)
    assign(inside, images)
    return row_major(row_major_copy(seen).reshape(-1, x.shape[1]).T).reshape(-1, len(x) * math.prod(size))


def _by_pixel(y: NDArray) -> NDArray:
    return channels_last(y).reshape(-1, y.shape[1])


def convolve(x: NDArray, weight: NDArray, bias: NDArray | None, windows: Windows, size: Shape) -> NDArray:
    images, result = new_images(len(x), len(weight), size, x.dtype)
    pixels = images.reshape(-1, len(weight))
    assign(pixels, matmul(weight.reshape(len(weight), -1), _patches(x, windows, size)).T)
    if bias is not None:
        add_into(pixels, bias)
    return result


def convolve_transposed(grad: NDArray, weight: NDArray, bias: NDArray | None, windows: Windows, size: Shape) -> NDArray:
    images, result = new_images(len(grad), weight.shape[1], size, grad.dtype)
    inside, seen = _canvas(images, windows, grad.shape[2:])
    patches = matmul(weight.reshape(len(weight), -1).T, _by_pixel(grad).T)
    by_tap = row_major(patches.reshape(weight.shape[1], -1).T).reshape(seen.shape)
    for tap in itertools.product(*map(range, seen.shape[:2])):
        add_into(seen[tap], by_tap[tap])
    assign(images, inside if bias is None else apply("add", inside, bias))
    return result


def weight_gradient(x: NDArray, grad: NDArray, windows: Windows, shape: Shape) -> NDArray:
    return matmul(_by_pixel(grad).T, _patches(x, windows, grad.shape[2:]).T).reshape(shape)
