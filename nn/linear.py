"""Fully connected layers."""

import math
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike

from . import functional as F, init
from .module import Module
from .parameter import Parameter


class Affine(Module):
    """A layer that applies a weight and an optional bias. ONI layers change only where the weight comes from."""

    bias: Parameter | None

    def __init__(
        self, weight_shape: tuple[int, ...], outputs: int, bias: bool, device: DeviceLike, dtype: DTypeLike | None
    ) -> None:
        self.weight = Parameter(oni.empty(weight_shape, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(oni.empty(outputs, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(max(1, self.weight.shape[1:].numel()))
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def _as_rows(self, weight: Tensor) -> Tensor:
        """The weight with its outputs along dimension 0. Applied twice, it gives the weight back."""
        return weight

    def _applied_weight(self) -> Tensor:
        return self.weight


class Linear(Affine):
    """input @ weight.T + bias, from (..., in_features) to (..., out_features).

    The weight has shape (out_features, in_features) and the bias (out_features,).
    """

    _printed: tuple[str, ...] = "in_features", "out_features", "bias"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        super().__init__((out_features, in_features), out_features, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self._applied_weight(), self.bias)


class Identity(Module):
    """Returns its input. Takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input
