"""Images as the kernels see them, with their channels last."""

import functools

import numpy as np

from ..shapes import Windows, as_pair
from ..types import DType, NDArray, Shape
from .buffers import empty
from .copies import copy, row_major

WIDEST_VECTOR = 16  # in elements


def padded(count: int) -> int:
    """Room for `count` elements in whole vectors."""
    return -(-count // WIDEST_VECTOR) * WIDEST_VECTOR


@functools.lru_cache(maxsize=1024)
def as_numbers(windows: Windows) -> NDArray:
    return np.array(as_pair(windows), np.int64)


def with_two_axes(array: NDArray) -> NDArray:
    """A sequence is an image of height 1."""
    return array[:, :, None] if array.ndim == 3 else array


def channels_last(array: NDArray) -> NDArray:
    """(batch, channels, ...) as dense (batch, height, width, channels). Our own results need no copy."""
    images = with_two_axes(array).transpose(0, 2, 3, 1)
    if not images.flags.c_contiguous:  # the transposing kernel is quick, but needs a dense source
        images = row_major(images if array.itemsize in array.strides or 0 in array.strides else copy(images))
    return images.ravel().reshape(images.shape)  # gives axes of length 1 their regular strides too


def for_convolution(array: NDArray) -> NDArray:
    """The same images in the layout that convolution reads: the array itself if it has that."""
    if with_two_axes(array).transpose(0, 2, 3, 1).flags.c_contiguous:
        return array
    return channels_last(array).transpose(0, 3, 1, 2).reshape(array.shape)


def new_images(batch: int, channels: int, size: Shape, dtype: DType) -> tuple[NDArray, NDArray]:
    """Empty memory, as the kernels see it and as the caller does."""
    images = empty((batch, *(1, *size)[-2:], channels), dtype)
    seen = images.transpose(0, 3, 1, 2)
    return images, seen if len(size) == 2 else seen[:, :, 0]
