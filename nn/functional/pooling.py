"""Pooling of sequences (N, C, L) and images (N, C, H, W). The batch dimension may be left out."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.backend import Window, Windows
from tinygrad_oni.ops.convolution import max_pool, sum_pool, winner_key
from tinygrad_oni.tensor import wrap

from .geometry import Sizes, batched, make_windows, output_size, per_axis

__all__ = ["adaptive_avg_pool1d", "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "max_pool1d", "max_pool2d"]


def _windows(rank: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes) -> Windows:
    windows = make_windows(rank, kernel_size, kernel_size if stride in (None, (), []) else stride, padding, dilation)
    if any(2 * window.padding > window.taps for window in windows):
        raise RuntimeError(f"padding {padding} cannot be more than half of the kernel size {kernel_size}")
    return windows


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def _max_pooling(rank: int) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Each window's maximum and, with `return_indices`, its flat position within the channel."""
        windows, indices = _windows(rank, kernel_size, stride, padding, dilation), []

        def compute(x: Tensor) -> Tensor:
            values, winners = max_pool(x, windows, output_size(x, windows, ceil_mode))
            if return_indices:
                flat = oni.tensor(0)
                for place, length in zip(winner_key(winners, windows)[2:], x.shape[2:]):
                    flat = flat * length + wrap(place).maximum(0).minimum(length - 1)
                indices.append(flat)
            return values

        values = batched("max_pool", input, rank, compute)
        return (values, indices[0].view(values.shape)) if return_indices else values

    return _named(pool, f"max_pool{rank}d")


@functools.lru_cache(maxsize=256)
def _counts(length: int, window: Window, outputs: int, include_padding: bool) -> list[int]:
    """The number of elements in each window, or the one that all have. What `ceil_mode` adds never counts."""
    starts, margin = [i * window.stride - window.padding for i in range(outputs)], window.padding * include_padding
    counts = [min(start + window.taps, length + margin) - max(start, -margin) for start in starts]
    return counts[:1] if len(set(counts)) == 1 else counts


def _average_pooling(rank: int) -> Callable[..., Tensor]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """Each window's mean, or its sum divided by `divisor_override`."""
        windows = _windows(rank, kernel_size, stride, padding, 1)
        if divisor_override == 0:
            raise RuntimeError("divisor_override cannot be zero")

        def compute(x: Tensor) -> Tensor:
            size = output_size(x, windows, ceil_mode)
            counts = [_counts(*axis, count_include_pad) for axis in zip(x._array.shape[2:], windows, size)]
            if divisor_override or max(map(len, counts)) == 1:
                return sum_pool(x, windows, size, 1 / (divisor_override or math.prod(count[0] for count in counts)))
            return sum_pool(x, windows, size, 1.0) / functools.reduce(oni.outer, map(x.new_tensor, counts))

        return batched("avg_pool", input, rank, compute)

    return _named(pool, f"avg_pool{rank}d")


def _averaged_along(x: Tensor, axis: int, outputs: int) -> Tensor:
    length, trailing = x.shape[axis], (1,) * (x.ndim - axis - 1)
    starts = [step * length // outputs for step in range(outputs)]
    sizes = [-(-(step + 1) * length // outputs) - start for step, start in enumerate(starts)]
    steps, counts = oni.arange(max(sizes)), oni.tensor(sizes).view(-1, *trailing)
    places = (oni.tensor(starts).view(-1, 1) + steps).minimum(length - 1)
    beyond = steps.view(-1, *trailing) >= counts.unsqueeze(1)
    return x[(slice(None),) * axis + (places,)].masked_fill(beyond, 0).sum(axis + 1) / counts


def _adaptive_pooling(rank: int, average: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        """Means over windows that are chosen to give this size. None keeps an axis as it is."""

        def compute(x: Tensor) -> Tensor:
            lengths = x.shape[2:]
            wanted = (
                output_size
                if isinstance(output_size, int)
                else [n if s is None else s for s, n in zip(output_size, lengths, strict=True)]
            )
            size = per_axis("output_size", wanted, rank, 1)
            if math.prod(size) == 1:
                return x.mean(tuple(range(2, x.ndim)), keepdim=True)
            if all(length % outputs == 0 for length, outputs in zip(lengths, size)):
                return average(x, [length // outputs for length, outputs in zip(lengths, size)])
            for axis, outputs in enumerate(size, 2):
                x = _averaged_along(x, axis, outputs)
            return x

        return batched("adaptive_avg_pool", input, rank, compute)

    return _named(pool, f"adaptive_avg_pool{rank}d")


max_pool1d: Callable[..., Any] = _max_pooling(1)
max_pool2d: Callable[..., Any] = _max_pooling(2)
avg_pool1d: Callable[..., Tensor] = _average_pooling(1)
avg_pool2d: Callable[..., Tensor] = _average_pooling(2)
adaptive_avg_pool1d: Callable[..., Tensor] = _adaptive_pooling(1, avg_pool1d)
adaptive_avg_pool2d: Callable[..., Tensor] = _adaptive_pooling(2, avg_pool2d)
