"""Convolutions of sequences (N, C, L) and images (N, C, H, W). The batch dimension may be left out."""

from collections.abc import Callable

from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import expect_choice, expect_tensors
from tinygrad_oni.ops.convolution import convolve, convolve_transposed

from .geometry import Sizes, batched, make_windows, output_size, per_axis, reach

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]


def _check_operands(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool) -> None:
    expect_tensors("a convolution", weight, *([] if bias is None else [bias]))
    shape = weight._array.shape
    if len(shape) != x.ndim or groups < 1 or shape[0] % groups:
        raise RuntimeError(f"a weight of shape {shape} in {groups} groups does not suit an input of shape {x.shape}")
    inputs, outputs = (shape[0], shape[1] * groups) if transposed else (shape[1] * groups, shape[0])
    if x._array.shape[1] != inputs:
        raise RuntimeError(
            f"a weight of shape {shape} in {groups} groups needs {inputs} channels, but got shape {x.shape}"
        )
    if bias is not None and bias._array.shape != (outputs,):
        raise RuntimeError(f"a weight of shape {shape} needs a bias of shape ({outputs},), but got {bias.shape}")
    for name, other in ("weight", weight), ("bias", bias):
        if other is not None and other._array.dtype != x._array.dtype:
            raise RuntimeError(f"the input is {x.dtype}, but the {name} is {other.dtype}")


def _convolution(rank: int) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The weight is (out_channels, in_channels / groups, *kernel_size). `padding` may be "same" or "valid"."""

        def compute(x: Tensor) -> Tensor:
            _check_operands(x, weight, bias, groups, transposed=False)
            if isinstance(padding, str):
                expect_choice("padding", padding, "same", "valid")
            windows = make_windows(
                rank, weight._array.shape[2:], stride, 0 if isinstance(padding, str) else padding, dilation
            )
            if padding != "same":
                return convolve(x, weight, windows, groups, output_size(x, windows), bias)
            if any(window.stride != 1 for window in windows):
                raise RuntimeError(f"padding='same' needs a stride of 1, but got {stride}")
            windows = tuple(window._replace(padding=(reach(window) - 1) // 2) for window in windows)
            return convolve(x, weight, windows, groups, tuple(x.shape[2:]), bias)

        return batched("conv", input, rank, compute)

    conv.__name__ = conv.__qualname__ = f"conv{rank}d"
    return conv


def _transposed_convolution(rank: int) -> Callable[..., Tensor]:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transpose of a convolution. The weight is (in_channels, out_channels / groups, *kernel_size)."""

        def compute(x: Tensor) -> Tensor:
            _check_operands(x, weight, bias, groups, transposed=True)
            windows = make_windows(rank, weight._array.shape[2:], stride, padding, dilation)
            extras = per_axis("output_padding", output_padding, rank, 0)
            if any(extra >= max(window.stride, window.dilation) for extra, window in zip(extras, windows)):
                raise RuntimeError(f"output_padding {output_padding} must be smaller than the stride or the dilation")
            size = tuple(
                (n - 1) * w.stride - 2 * w.padding + reach(w) + extra
                for n, w, extra in zip(x.shape[2:], windows, extras)
            )
            if min(size) < 1:
                raise RuntimeError(
                    f"an input of shape {x.shape} and a weight of shape {weight.shape} would give the size {size}"
                )
            return convolve_transposed(x, weight, windows, groups, size, bias)

        return batched("conv_transpose", input, rank, compute)

    conv_transpose.__name__ = conv_transpose.__qualname__ = f"conv_transpose{rank}d"
    return conv_transpose


conv1d, conv2d = _convolution(1), _convolution(2)
conv_transpose1d, conv_transpose2d = _transposed_convolution(1), _transposed_convolution(2)
