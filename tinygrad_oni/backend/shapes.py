"""Arithmetic on shapes and strides."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .types import BOOL, Array, Key, Shape


@functools.lru_cache(maxsize=1024)
def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise RuntimeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together") from None


def memory_order(strides: Shape) -> list[int]:
    """The axes from the outermost to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def inverse_order(order: list[int] | Shape) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def byte_span(array: Array) -> tuple[int, int]:
    """How far its memory reaches before its first element, and how long that is in all, for one that is not empty."""
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + array.dtype.itemsize


@functools.lru_cache(maxsize=1024)
def reduced_shape(shape: Shape, axes: Shape, keepdim: bool) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape) if keepdim or axis not in axes])


@functools.lru_cache(maxsize=1024)
def broadcast_axes(shape: Shape, full_shape: Shape) -> Shape:
    """The axes along which broadcasting repeats `shape` to reach `full_shape`."""
    if broadcast_shape(shape, full_shape) != full_shape:
        raise RuntimeError(f"shape {shape} does not broadcast to {full_shape}")
    added = len(full_shape) - len(shape)
    return tuple([axis for axis, size in enumerate(full_shape) if axis < added or shape[axis - added] != size])


def blocks(shape: Shape, strides: Shape, most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into pieces of at most that many elements, along its outermost axes."""
    steps = list(shape)
    for axis in reversed(memory_order(strides)):
        steps[axis] = max(1, min(shape[axis], most))
        most //= shape[axis]
    cuts = [[slice(i, i + step) for i in range(0, size, step)] for size, step in zip(shape, steps)]
    return itertools.product(*cuts, [...])


def expanded_strides(array: Array, shape: Shape) -> Shape:
    """Those of the array when it is broadcast to a shape that is known to fit."""
    added = len(shape) - array.ndim
    kept = [step if size == wanted else 0 for size, wanted, step in zip(array.shape, shape[added:], array.strides)]
    return (*[0] * added, *kept)


def product_shape(a: Array, b: Array, addend: Array | None) -> Shape:
    """That of a @ b + addend."""
    if a.shape[-1] != b.shape[-2]:
        raise RuntimeError(f"shapes {a.shape} and {b.shape} cannot be multiplied: {a.shape[-1]} is not {b.shape[-2]}")
    if a.dtype != b.dtype:
        raise RuntimeError(f"a matrix product needs operands of one dtype, but got {a.dtype} and {b.dtype}")
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if addend is not None and (addend.dtype != a.dtype or broadcast_shape(addend.shape, shape) != shape):
        raise RuntimeError(f"cannot add {addend.dtype} of shape {addend.shape} to a {a.dtype} product of shape {shape}")
    return shape


class Stage(NamedTuple):
    """Reduces each chunk along the middle axis of a dense (outer, length, inner) array."""

    outer: int
    length: int
    inner: int
    chunk: int
    result: Shape


@functools.lru_cache(maxsize=1024)
def reduction_plan(
    shape: Shape, strides: Shape, itemsize: int, axes: Shape, run_per_chunk: int, rows_per_chunk: int
) -> tuple[list[Stage], list[int] | None] | None:
    """The stages that reduce a dense array, and the transposition that restores its axes.

    Partial sums of bounded length keep the rounding error logarithmic, and the same for any thread count.
    """
    order = memory_order(strides)
    sizes = [shape[axis] for axis in order]
    if any(size != 1 and strides[order[i]] != math.prod(sizes[i + 1 :]) * itemsize for i, size in enumerate(sizes)):
        return None
    stages: list[Stage] = []
    end = len(sizes)
    while end:
        start = end
        while start and (order[start - 1] in axes or sizes[start - 1] == 1):
            start -= 1
        outer, length, inner = math.prod(sizes[:start]), math.prod(sizes[start:end]), math.prod(sizes[end:])
        sizes[start:end] = [1] * (end - start)
        while length > 1:
            chunk = run_per_chunk if inner == 1 else rows_per_chunk
            if length > chunk:  # equal chunks in pairs, so that threads can share the rows as they did in writing them
                pairs = -(-length // (2 * chunk))
                chunk = -(-length // (2 * pairs))
            chunks = -(-length // chunk)
            stages.append(Stage(outer, length, inner, chunk, tuple(sizes) if chunks == 1 else (outer, chunks, inner)))
            length = chunks
        end = max(0, start - 1)
    return (stages, None if order == sorted(order) else inverse_order(order)) if stages else None


class Window(NamedTuple):
    """Along one axis, output i sees the inputs i * stride - padding + tap * dilation. Those outside are zero."""

    taps: int
    stride: int
    padding: int
    dilation: int


type Windows = tuple[Window, ...]  # one for each of one or two spatial axes


def as_pair(windows: Windows) -> Windows:
    return (Window(1, 1, 0, 1), *windows)[-2:]


class Distinct(tuple[Any, ...]):
    """A key that is known to name no place twice."""


def is_array(item: Any) -> bool:
    """For an item of a key."""
    return hasattr(item, "dtype")


def is_distinct(key: Key) -> bool:
    return type(key) is Distinct or all(item.dtype == BOOL for item in key if is_array(item))
