"""Convolution layers, for sequences (N, C, L) and images (N, C, H, W)."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from tinygrad_oni import Tensor
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike
from tinygrad_oni.ops.arguments import expect_choice

from . import functional as F
from .functional.geometry import Sizes, per_axis
from .linear import Affine


def swap_channels(weight: Tensor, groups: int) -> Tensor:
    """A kernel with the inputs and outputs of each group exchanged."""
    return weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)


class _Convolution(Affine):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]
    _printed: tuple[str, ...] = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
        "bias",
    )

    def _set_geometry(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes, dilation: Sizes, groups: int
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} input and {out_channels} output channels cannot be divided into {groups} groups"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank, 1)
        self.stride, self.dilation = (
            per_axis("stride", stride, self._rank, 1),
            per_axis("dilation", dilation, self._rank, 1),
        )


class _Forward(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_geometry(in_channels, out_channels, kernel_size, stride, dilation, groups)
        expect_choice("padding_mode", padding_mode, "zeros", "reflect", "replicate", "circular")
        if isinstance(padding, str):
            expect_choice(f"padding at stride {stride}", padding, "valid", *["same"] * (max(self.stride) == 1))
        self.padding = padding if isinstance(padding, str) else per_axis("padding", padding, self._rank, 0)
        self.padding_mode = padding_mode
        super().__init__((out_channels, in_channels // groups, *self.kernel_size), out_channels, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self._applied_weight(), self.bias)

    def _margins(self) -> list[int]:
        """The padding, as `pad` takes it."""
        if isinstance(self.padding, str):
            spans = [(size - 1) * dilation for size, dilation in zip(self.kernel_size, self.dilation)]
            totals = spans if self.padding == "same" else [0] * self._rank
        else:
            totals = [2 * margin for margin in self.padding]
        return [margin for total in reversed(totals) for margin in (total // 2, total - total // 2)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return type(self)._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(_Convolution):
    _printed: tuple[str, ...] = (*_Convolution._printed, "output_padding")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_geometry(in_channels, out_channels, kernel_size, stride, dilation, groups)
        expect_choice("padding_mode", padding_mode, "zeros")
        self.padding, self.padding_mode = per_axis("padding", padding, self._rank, 0), padding_mode
        self.output_padding = per_axis("output_padding", output_padding, self._rank, 0)
        super().__init__((in_channels, out_channels // groups, *self.kernel_size), out_channels, bias, device, dtype)

    def _as_rows(self, weight: Tensor) -> Tensor:
        return swap_channels(weight, self.groups)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Several output sizes lead to the same input size. `output_size` chooses one, in place of `output_padding`."""
        extra = list(self.output_padding)
        if output_size is not None:
            axes = zip(input.shape[-self._rank :], self.kernel_size, self.stride, self.padding, self.dilation)
            smallest = [
                (n - 1) * stride - 2 * pad + dilation * (taps - 1) + 1 for n, taps, stride, pad, dilation in axes
            ]
            extra = [wanted - least for wanted, least in zip(output_size[-self._rank :], smallest)]
            if not all(0 <= more < stride for more, stride in zip(extra, self.stride)):
                raise ValueError(f"the output size must be from {smallest} to a stride more, but got {output_size}")
        return type(self)._function(
            input, self._applied_weight(), self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )


class Conv1d(_Forward):
    """(N, in_channels, L) to (N, out_channels, L'). The weight is (out_channels, in_channels / groups, kernel_size)."""

    _rank, _function = 1, F.conv1d


class Conv2d(_Forward):
    """(N, in_channels, H, W) to (N, out_channels, H', W'), by a weight (out_channels, in_channels / groups, h, w)."""

    _rank, _function = 2, F.conv2d


class ConvTranspose1d(_Transposed):
    """The transpose of Conv1d. The weight is (in_channels, out_channels / groups, kernel_size)."""

    _rank, _function = 1, F.conv_transpose1d


class ConvTranspose2d(_Transposed):
    """The transpose of Conv2d. The weight is (in_channels, out_channels / groups, kH, kW)."""

    _rank, _function = 2, F.conv_transpose2d
