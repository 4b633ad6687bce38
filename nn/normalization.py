"""Normalisation layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike
from tinygrad_oni.ops.arguments import integers

from . import functional as F, init
from .module import Module
from .parameter import Parameter


class _Normalization(Module):
    """Holds a weight that starts at 1 and a bias that starts at 0, where they are asked for."""

    def __init__(self, shape: Shape, weight: bool, bias: bool, device: DeviceLike, dtype: DTypeLike | None) -> None:
        for name, wanted, start in ("weight", weight, oni.ones), ("bias", weight and bias, oni.zeros):
            self.register_parameter(name, Parameter(start(shape, device=device, dtype=dtype)) if wanted else None)

    def reset_parameters(self) -> None:
        for parameter, value in (self.weight, 1), (self.bias, 0):
            if parameter is not None:
                init.constant_(parameter, value)


class _ChannelNorm(_Normalization):
    _printed = "num_features", "eps", "momentum", "affine", "track_running_stats"
    _ranks: ClassVar[tuple[int, int]]
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        starts = {
            "running_mean": oni.zeros(num_features, dtype=dtype),
            "running_var": oni.ones(num_features, dtype=dtype),
            "num_batches_tracked": oni.tensor(0),
        }
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        for buffer, value in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, sorted(set(self._ranks))))
            raise ValueError(f"{type(self).__name__} needs an input of {ranks} dimensions, but got shape {input.shape}")


class _BatchNorm(_ChannelNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        tracking, frozen = self.training and self.track_running_stats, self.training and not self.track_running_stats
        momentum = (
            1 / (self.num_batches_tracked.item() + 1) if self.momentum is None and tracking else self.momentum or 0.0
        )
        mean, variance = (None, None) if frozen else (self.running_mean, self.running_var)
        output = F.batch_norm(
            input, mean, variance, self.weight, self.bias, self.training or mean is None, momentum, self.eps
        )
        if tracking:
            self.num_batches_tracked.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    """Standardises each channel of (N, C) or (N, C, L) over the batch. A momentum of None averages all batches."""

    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of (N, C, H, W) over the batch. A momentum of None averages all batches."""

    _ranks = 4, 4


class _InstanceNorm(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if input.ndim == self._ranks[0]:
            return self._apply_instance_norm(input.unsqueeze(0)).squeeze(0)
        return self._apply_instance_norm(input)

    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        measure = self.training or not self.track_running_stats
        return F.instance_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, measure, self.momentum or 0.0, self.eps
        )


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each example in (N, C, L)."""

    _ranks = 2, 3


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each example in (N, C, H, W)."""

    _ranks = 3, 4


class GroupNorm(_Normalization):
    """Standardises each group of channels of each example in (N, C, ...)."""

    _printed = "num_groups", "num_channels", "eps", "affine"

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot be divided into {num_groups} groups")
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _TrailingNorm(_Normalization):
    _printed = "normalized_shape", "eps", "elementwise_affine"

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: Any = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = integers((normalized_shape,))
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()


class LayerNorm(_TrailingNorm):
    """Standardises over the last dimensions, which have `normalized_shape`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_TrailingNorm):
    """Divides by the root mean square over the last dimensions, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)
