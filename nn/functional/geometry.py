"""The arguments that convolution and pooling share."""

import functools
import operator
from collections.abc import Callable, Sequence

from tinygrad_oni import Tensor
from tinygrad_oni.backend import Window, Windows
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.ops.arguments import expect_float

type Sizes = int | Sequence[int]

LARGEST_SETTING = 2**24  # keeps the kernels' index arithmetic far from overflow


def per_axis(name: str, value: Sizes, rank: int, least: int) -> Shape:
    """One number for each spatial axis."""
    values = tuple(map(operator.index, value)) if isinstance(value, tuple | list) else (operator.index(value),)  # type: ignore[arg-type]
    if len(values) not in (1, rank) or not least <= min(values) <= max(values) <= LARGEST_SETTING:
        raise ValueError(f"{name} must be one number or {rank}, from {least} to {LARGEST_SETTING:,}, but got {value}")
    return values * (rank // len(values))


def make_windows(rank: int, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Windows:
    try:
        return _remembered_windows(rank, kernel_size, stride, padding, dilation)
    except TypeError:  # lists cannot be remembered
        return _windows(rank, kernel_size, stride, padding, dilation)


def _windows(rank: int, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Windows:
    settings = (
        ("kernel_size", kernel_size, 1),
        ("stride", stride, 1),
        ("padding", padding, 0),
        ("dilation", dilation, 1),
    )
    return tuple(map(Window, *[per_axis(name, value, rank, least) for name, value, least in settings]))


_remembered_windows: Callable[..., Windows] = functools.lru_cache(maxsize=1024, typed=True)(_windows)


def reach(window: Window) -> int:
    return (window.taps - 1) * window.dilation + 1


def output_size(input: Tensor, windows: Windows, ceil_mode: bool = False) -> Shape:
    """With `ceil_mode`, a last window may hang over the padding, provided that it starts before the padding does."""
    return _output_size(input._array.shape, windows, bool(ceil_mode))


@functools.lru_cache(maxsize=1024)
def _output_size(shape: Shape, windows: Windows, ceil_mode: bool) -> Shape:
    sizes = []
    for length, window in zip(shape[2:], windows):
        count = (length + 2 * window.padding - reach(window) + ceil_mode * (window.stride - 1)) // window.stride + 1
        sizes.append(count - (ceil_mode and (count - 1) * window.stride >= length + window.padding))
    if min(sizes) < 1 or 0 in shape[2:]:
        spans, padding = tuple(map(reach, windows)), tuple(window.padding for window in windows)
        raise RuntimeError(f"a kernel that spans {spans} does not fit an input of shape {shape} with padding {padding}")
    return tuple(sizes)


def batched(name: str, input: Tensor, rank: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of a batch to a batch, or to one example."""
    expect_float(name, input)
    if input.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"{name}{rank}d needs an input of {rank + 1} or {rank + 2} dimensions, but got shape {input.shape}"
        )
    return compute(input) if input.ndim == rank + 2 else compute(input.unsqueeze(0)).squeeze(0)
