"""Layers whose weights are orthogonalized on every step."""

import inspect
from typing import Any, ClassVar, Unpack

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.autograd.record import is_recorded
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike
from tinygrad_oni.ops.newton import Factors

from . import functional as F, init
from .convolution import Conv1d, Conv2d, ConvTranspose2d
from .functional.geometry import Sizes
from .functional.oni import orthogonal_factors
from .linear import Affine, Linear
from .module import Module
from .oni_removal import to_plain
from .oni_weight import RELU_SCALE, SETTINGS, ONIWeight, Settings

ONI_LAYERS: dict[type[Module], type[ONILayer]] = {}  # by their plain counterparts


class ONILayer(Affine, ONIWeight):
    """Applies scale * gain * orthogonalize(weight) where its plain layer applies `weight`."""

    _plain: ClassVar[type[Affine]]
    __signature__: ClassVar[inspect.Signature]
    _center_was_given = _scale_was_fitted = False

    def __init_subclass__(cls, plain: type[Affine] | None = None) -> None:
        super().__init_subclass__()
        if plain is not None:
            cls._plain, cls._printed, ONI_LAYERS[plain] = plain, plain._printed + SETTINGS, cls
            keywords = list(inspect.signature(ONIWeight._configure).parameters.values())[2:]
            cls.__signature__ = inspect.Signature([*inspect.signature(plain).parameters.values(), *keywords])

    def __init__(self, *arguments: Any, **options: Any) -> None:
        settings = {name: options.pop(name) for name in Settings.__optional_keys__ if name in options}
        self.register_parameter("gain", None)
        super().__init__(*arguments, **options)
        self._configure(self.weight, **settings)

    def _configure(self, z: Tensor, **settings: Any) -> None:
        super()._configure(z, **settings)
        self._center_was_given = settings.get("center") is not None

    @no_grad()
    def reset_parameters(self) -> None:
        """A weight that is orthogonal in each group, a gain of 1 and a bias of 0."""
        rows = oni.empty_like(self._as_rows(self.weight))
        for block in oni.chunk(rows, self.groups):
            init.orthogonal_(block)
        self.weight.copy_(self._as_rows(rows))
        for parameter, value in (self.gain, 1), (self.bias, 0):
            if parameter is not None:
                parameter.fill_(value)

    def orthogonal_weight(self) -> Tensor:
        """The weight after Newton's iteration, before scale and gain."""
        return self._as_rows(self._orthogonal_rows(self.weight))

    def effective_weight(self) -> Tensor:
        """The weight that the layer applies."""
        return self._effective(self.weight)

    @no_grad()
    def singular_values(self) -> Tensor:
        """Those of `orthogonal_weight()`, as one row per output and in each group alone, largest first."""
        blocks = self._orthogonal_rows(self.weight).flatten(1).unflatten(0, (self._blocks(), -1))
        values: Tensor = oni.sort(oni.linalg.svdvals(blocks).flatten(), descending=True).values
        return values

    def to_plain(self) -> Module:
        """An ordinary layer that computes the same outputs from copies of the parameters."""
        return to_plain(self)

    def _applied_weight(self) -> Tensor:
        if type(self).effective_weight is not ONILayer.effective_weight:  # it may depend on anything
            return self.effective_weight()
        weight: Tensor = self._once(self.weight, self._whole)[0]
        return weight

    def _assume_first_release(self) -> bool:
        """It took five steps, centred wide matrices, did not fit a scale, and ignored a convolution's groups."""
        rows = self._as_rows(self.weight.detach()).flatten(1)
        self.iterations, self._within_groups = 5 if self.iterations is None else self.iterations, False
        self.center |= not self._center_was_given and len(rows) // self.oni_groups < rows.shape[1]
        self.scale = RELU_SCALE if self._scale_was_fitted else self.scale
        return True


class ONILinear(ONILayer, Linear, plain=Linear):
    """A Linear layer whose weight's singular values are kept within `tolerance` of 1 by Newton's iteration.

    `weight` (out_features, in_features) is the free matrix, and `gain` (out_features,) scales each output. The default
    `scale`, sqrt(2), suits a layer before a ReLU. `iterations`, `center` and `oni_groups` go to `orthogonalize`.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, **settings)

    def forward(self, input: Tensor) -> Tensor:
        z, is_own = self.weight, type(self).effective_weight is ONILayer.effective_weight
        if self.oni_groups > 1 or input.numel() >= self.in_features**2 or not (is_recorded(z) and is_own):
            return super().forward(input)
        # With fewer samples than features, two products with the input cost less than forming the weight.
        inner, outer = self._once(z, self._in_two)
        return F.linear(input if inner is None else F.linear(input, inner), outer, self.bias)

    def _in_two(self, z: Tensor) -> Factors:
        b, x = orthogonal_factors(z, self.iterations, self.tolerance, self.center, 1)
        return (None, self._scaled(x)) if b is None else (x, self._scaled(b))


class _ONIConvolution(ONILayer):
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
        **settings: Unpack[Settings],
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*geometry, bias, padding_mode, device, dtype, **settings)


class ONIConv1d(_ONIConvolution, Conv1d, plain=Conv1d):
    """Conv1d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""


class ONIConv2d(_ONIConvolution, Conv2d, plain=Conv2d):
    """Conv2d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""


class ONIConvTranspose2d(ONILayer, ConvTranspose2d, plain=ConvTranspose2d):
    """ConvTranspose2d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""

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
        **settings: Unpack[Settings],
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, output_padding, groups
        super().__init__(*geometry, bias, dilation, padding_mode, device, dtype, **settings)
