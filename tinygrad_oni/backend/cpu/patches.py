"""Convolution as a plain product with a matrix of patches, (channels * taps, pixels).

The other methods rearrange the weights, and this one the images, so it suits deep layers with few pixels.
"""

import itertools
import math

import numpy as np

from ..shapes import Windows, as_pair
from ..types import Array, Shape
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


def _canvas(images: Array, windows: Windows, size: Shape) -> tuple[Array, Array]:
    """Zeros with room for the images and all windows, as the images' place and as (taps, taps, N, H, W, channels)."""
    windows, size = as_pair(windows), (1, *size)[-2:]
    height, width = (
        max(length + w.padding, (outputs - 1) * w.stride + (w.taps - 1) * w.dilation + 1)
        for length, outputs, w in zip(images.shape[1:3], size, windows)
    )
    canvas, (down, across) = full((len(images), height, width, images.shape[3]), 0, images.dtype), windows
    by_image, by_line, by_pixel, by_channel = (
        math.prod(canvas.shape[axis:]) * canvas.itemsize for axis in (1, 2, 3, 4)
    )
    steps = (
        by_line * down.dilation,
        by_pixel * across.dilation,
        by_image,
        by_line * down.stride,
        by_pixel * across.stride,
    )
    seen = restride(canvas, (down.taps, across.taps, len(images), *size, images.shape[3]), (*steps, by_channel))
    return canvas[:, down.padding :, across.padding :][:, : images.shape[1], : images.shape[2]], seen


def _patches(x: Array, windows: Windows, size: Shape) -> Array:
    images = channels_last(x)
    inside, seen = _canvas(images, windows, size)
    assign(inside, images)
    return row_major(row_major_copy(seen).reshape(-1, x.shape[1]).T).reshape(-1, len(x) * math.prod(size))


def _by_pixel(y: Array) -> Array:
    return channels_last(y).reshape(-1, y.shape[1])


def convolve(x: Array, weight: Array, bias: Array | None, windows: Windows, size: Shape) -> Array:
    images, result = new_images(len(x), len(weight), size, x.dtype)
    pixels = images.reshape(-1, len(weight))
    assign(pixels, matmul(weight.reshape(len(weight), -1), _patches(x, windows, size)).T)
    if bias is not None:
        add_into(pixels, bias)
    return result


def convolve_transposed(grad: Array, weight: Array, bias: Array | None, windows: Windows, size: Shape) -> Array:
    images, result = new_images(len(grad), weight.shape[1], size, grad.dtype)
    inside, seen = _canvas(images, windows, grad.shape[2:])
    patches = matmul(weight.reshape(len(weight), -1).T, _by_pixel(grad).T)
    by_tap = row_major(patches.reshape(weight.shape[1], -1).T).reshape(seen.shape)
    for tap in itertools.product(*map(range, seen.shape[:2])):
        add_into(seen[tap], by_tap[tap])
    assign(images, inside if bias is None else apply(np.add, inside, bias))
    return result


def weight_gradient(x: Array, grad: Array, windows: Windows, shape: Shape) -> Array:
    return matmul(_by_pixel(grad).T, _patches(x, windows, grad.shape[2:]).T).reshape(shape)
