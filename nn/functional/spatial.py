"""Padding, resizing and rearranging the spatial dimensions."""

import math
from collections.abc import Sequence

import tinygrad_oni as oni
from tinygrad_oni import Tensor, backend
from tinygrad_oni.autograd.record import record
from tinygrad_oni.backend.types import Key
from tinygrad_oni.ops.arguments import expect_choice, integers
from tinygrad_oni.ops.indexing import sliced

from .geometry import Sizes, make_windows, output_size, per_axis

__all__ = ["interpolate", "pad", "pixel_shuffle", "unfold"]


def _padded_with(x: Tensor, margins: list[tuple[int, int]], value: float) -> Tensor:
    inside: Key = (*[slice(before, before + size) for (before, _), size in zip(margins, x.shape)], ...)
    result = backend.full(tuple(size + sum(margin) for margin, size in zip(margins, x.shape)), value, x._array.dtype)
    backend.assign(backend.sliced(result, inside), x._array)
    return record("pad", result, (x, sliced, inside))


def _extended(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size = x.shape[axis]
    if not size or max(before, after) > {"reflect": size - 1, "circular": size, "replicate": math.inf}[mode]:
        raise RuntimeError(
            f"{mode} padding of {before} and {after} is too much for dimension {axis} of shape {x.shape}"
        )
    if mode == "circular":
        edges = x.narrow(axis, size - before, before), x.narrow(axis, 0, after)
    elif mode == "reflect":
        edges = x.narrow(axis, 1, before).flip(axis), x.narrow(axis, size - 1 - after, after).flip(axis)
    else:
        edges = (
            x.narrow(axis, 0, 1).repeat_interleave(before, axis),
            x.narrow(axis, -1, 1).repeat_interleave(after, axis),
        )
    return oni.cat([edges[0], x, edges[1]], axis)


def _cropped(x: Tensor, margins: list[tuple[int, int]]) -> Tensor:
    for axis, (before, after) in enumerate(margins):
        if min(before, after) < 0:
            x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return x


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` gives the margins before and after each dimension, starting from the last. Negative ones crop."""
    expect_choice("mode", mode, "constant", "reflect", "replicate", "circular")
    numbers = integers((pad,))
    if len(numbers) % 2 or len(numbers) > 2 * input.ndim or (value and mode != "constant"):
        raise RuntimeError(f"cannot pad shape {input.shape} by {numbers} in {mode} mode with the value {value}")
    margins = [(0, 0)] * (input.ndim - len(numbers) // 2) + list(zip(numbers[::2], numbers[1::2]))[::-1]
    widths = [(max(before, 0), max(after, 0)) for before, after in margins]
    if mode == "constant":
        return _padded_with(_cropped(input, margins), widths, value or 0)
    x = _cropped(input, margins) if mode == "circular" else input  # the other modes may use what is cropped
    for axis in range(input.ndim - len(numbers) // 2, input.ndim):
        x = _extended(x, axis, *widths[axis], mode)
    return x if mode == "circular" else _cropped(x, margins).contiguous()


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """Each window of (N, C, H, W) as a column, giving (N, C * kernel elements, windows)."""
    if input.ndim == 3:
        return unfold(input.unsqueeze(0), kernel_size, dilation, padding, stride).squeeze(0)
    if input.ndim != 4:
        raise RuntimeError(f"unfold needs an input of 3 or 4 dimensions, but got shape {input.shape}")
    down, across = windows = make_windows(2, kernel_size, stride, padding, dilation)
    x = pad(input, [across.padding] * 2 + [down.padding] * 2)
    rows, columns = (
        [slice(tap * w.dilation, tap * w.dilation + (count - 1) * w.stride + 1, w.stride) for tap in range(w.taps)]
        for w, count in zip(windows, output_size(input, windows))
    )
    return oni.stack([x[..., i, j] for i in rows for j in columns], 2).flatten(3).flatten(1, 2)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(..., C r^2, H, W) to (..., C, H r, W r)."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % r**2:
        raise RuntimeError(f"pixel_shuffle by {r} needs channels in multiples of {r**2}, but got shape {input.shape}")
    blocks = input.unflatten(-3, (input.shape[-3] // r**2, r, r)).movedim((-4, -3), (-3, -1))
    return blocks.clone().flatten(-2).flatten(-3, -2)


def _resized(x: Tensor, axis: int, outputs: int, ratio: float, mode: str, align_corners: bool | None) -> Tensor:
    size, steps = x.shape[axis], oni.arange(outputs, dtype=oni.float64)
    if mode == "nearest":  # in float32, to round as PyTorch does
        return x.index_select(axis, (steps.float() * ratio).long().minimum(size - 1))
    places = steps * (size - 1) / max(outputs - 1, 1) if align_corners else ((steps + 0.5) * ratio - 0.5).maximum(0)
    below = places.long().minimum(size - 1)
    low, high = (x.index_select(axis, index) for index in (below, (below + 1).minimum(size - 1)))
    return low.lerp(high, (places - below).reshape(-1, *[1] * (x.ndim - axis - 1)).to(x.dtype))


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the dimensions after the first two, by "nearest", "linear" (for one of them) or "bilinear" (for two)."""
    rank = input.ndim - 2
    expect_choice(f"the mode for shape {input.shape}", mode, "nearest", *{1: ["linear"], 2: ["bilinear"]}.get(rank, []))
    if rank < 1 or (size is None) == (scale_factor is None) or (mode == "nearest" and align_corners is not None):
        raise ValueError(
            "interpolate needs (N, C, ...), either size or scale_factor, and align_corners only for linear modes"
        )
    lengths = input.shape[2:]
    if size is None:
        factors = oni.tensor(scale_factor, dtype=oni.float64).expand(rank).tolist()
        size = [int(length * factor) for length, factor in zip(lengths, factors)]
    sizes = per_axis("size", size, rank, 1)
    ratios = [n / m for n, m in zip(lengths, sizes)] if scale_factor is None else [1 / factor for factor in factors]
    for axis, outputs, ratio in reversed(list(zip(range(2, input.ndim), sizes, ratios))):
        input = _resized(input, axis, outputs, ratio, mode, align_corners)
    return input
