"""Sliding windows over images, which kernels see with their channels last."""

from typing import NamedTuple

import numpy as np

from ..types import Array, DType, Shape
from .buffers import empty
from .copies import row_major


class Window(NamedTuple):
    """Along one axis, output i sees the inputs i * stride - padding + tap * dilation. Those outside are zero."""

    taps: int
    stride: int
    padding: int
    dilation: int


Windows = tuple[Window, ...]  # one for each of one or two spatial axes


def as_pair(windows: Windows) -> Windows:
    return (Window(1, 1, 0, 1), *windows)[-2:]


def as_numbers(windows: Windows) -> Array:
    return np.array(as_pair(windows), np.int64)


def with_two_axes(array: Array) -> Array:
    """A sequence is an image of height 1."""
    return array[:, :, None] if array.ndim == 3 else array


def channels_last(array: Array) -> Array:
    """(batch, channels, ...) as dense (batch, height, width, channels). Our own results need no copy."""
    images = row_major(with_two_axes(array).transpose(0, 2, 3, 1))
    return images.ravel().reshape(images.shape)  # gives axes of length 1 their regular strides too


def new_images(batch: int, channels: int, size: Shape, dtype: DType) -> tuple[Array, Array]:
    """Empty memory, as the kernels see it and as the caller does."""
    images = empty((batch, *(1, *size)[-2:], channels), dtype)
    seen = images.transpose(0, 3, 1, 2)
    return images, seen if len(size) == 2 else seen[:, :, 0]
