"""Layers whose weights are orthogonalized on every step."""

import copy
import inspect
import math
from typing import Any, ClassVar, cast

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.autograd.record import is_recorded

from . import functional as F, init
from .convolution import Conv1d, Conv2d, ConvTranspose2d
from .functional.oni import check_settings, orthogonal_factors
from .linear import Affine, Linear
from .module import Module
from .parameter import Parameter

_ONI_LAYERS: dict[type[Module], type[ONILayer]] = {}


class _Fingerprint:
    """Tells whether a tensor still holds what it held."""

    def __init__(self, tensor: Tensor) -> None:
        self.array, self.storage = tensor._array, tensor._own_storage()
        self.written = self.storage.written
        # Writes through NumPy leave no trace, so then the values themselves have to be compared.
        self.values = self.array.copy() if self.storage.seen_by_numpy else None

    def matches(self, tensor: Tensor) -> bool:
        if tensor._array is not self.array or self.storage.written != self.written:
            return False
        return not self.storage.seen_by_numpy or (self.values is not None and np.array_equal(self.array, self.values))


class ONILayer(Affine):
    """Applies scale * gain * orthogonalize(weight) where its plain layer applies `weight`."""

    _plain: ClassVar[type[Affine]]
    __signature__: ClassVar[inspect.Signature]
    _SETTINGS = "iterations", "scale", "center", "oni_groups"
    _cache: tuple[Any, list[_Fingerprint], Tensor] | None = None
    gain: Parameter | None

    def __init_subclass__(cls, plain: type[Affine] | None = None) -> None:
        super().__init_subclass__()
        if plain is not None:
            cls._plain, cls._printed, _ONI_LAYERS[plain] = plain, plain._printed + cls._SETTINGS, cls
            keywords = list(inspect.signature(cls._configure).parameters.values())[1:]
            cls.__signature__ = inspect.Signature([*inspect.signature(plain).parameters.values(), *keywords])

    def __init__(self, *arguments: Any, **options: Any) -> None:
        settings = {name: options.pop(name) for name in (*self._SETTINGS, "learnable_gain") if name in options}
        self.register_parameter("gain", None)
        super().__init__(*arguments, **options)
        self._configure(**settings)

    def _configure(
        self,
        *,
        iterations: int = 5,
        scale: float = math.sqrt(2),
        learnable_gain: bool = True,
        center: bool | None = None,
        oni_groups: int = 1,
    ) -> None:
        rows = self._as_rows(self.weight.detach())
        check_settings(rows, iterations, oni_groups)
        self.iterations, self.scale, self.center, self.oni_groups = iterations, scale, center, oni_groups
        self._parameters.pop("gain", None)
        self.register_parameter("gain", Parameter(oni.ones(len(rows), dtype=rows.dtype)) if learnable_gain else None)

    @no_grad()
    def reset_parameters(self) -> None:
        """An orthogonal weight, a gain of 1 and a bias of 0."""
        self.weight.copy_(self._as_rows(init.orthogonal_(oni.empty_like(self._as_rows(self.weight)))))
        for parameter, value in (self.gain, 1), (self.bias, 0):
            if parameter is not None:
                parameter.fill_(value)

    def _orthogonal_rows(self) -> Tensor:
        return F.orthogonalize(self._as_rows(self.weight), self.iterations, center=self.center, groups=self.oni_groups)

    def orthogonal_weight(self) -> Tensor:
        """The weight after Newton's iteration, before scale and gain."""
        return self._as_rows(self._orthogonal_rows())

    def effective_weight(self) -> Tensor:
        """The weight that the layer applies."""
        return self._as_rows(self._scaled(self._orthogonal_rows()))

    def _scaled(self, rows: Tensor) -> Tensor:
        return rows * (self.scale if self.gain is None else (self.scale * self.gain).view(-1, *[1] * (rows.ndim - 1)))

    @no_grad()
    def singular_values(self) -> Tensor:
        """Those of `orthogonal_weight()`, as one row per output, largest first."""
        return oni.linalg.svdvals(self._orthogonal_rows().flatten(1))

    def _applied_weight(self) -> Tensor:
        sources = [self.weight] if self.gain is None else [self.weight, self.gain]
        if is_recorded(*sources):
            if self._cache is not None:
                self._cache = None
            return self.effective_weight()
        settings, cache = (self.iterations, self.scale, self.center, self.oni_groups, len(sources)), self._cache
        if cache is None or cache[0] != settings or not all(map(_Fingerprint.matches, cache[1], sources)):
            cache = self._cache = settings, [_Fingerprint(source) for source in sources], self.effective_weight()
        return cache[2]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def to_plain(self) -> Module:
        """An ordinary layer that computes the same outputs from copies of the parameters."""
        return to_plain(self)

    def _become_plain(self) -> None:
        with no_grad():
            self.weight = Parameter(self.effective_weight().contiguous(), self.weight.requires_grad)
        del self.gain
        for name in "_cache", *self._SETTINGS:
            vars(self).pop(name, None)
        self.__class__ = self._plain  # type: ignore[assignment]


class ONILinear(ONILayer, Linear, plain=Linear):
    """A Linear layer whose weight is kept orthogonal by `iterations` steps of Newton's iteration.

    `weight` (out_features, in_features) is the free matrix, and `gain` (out_features,) scales each output.
    The default `scale`, sqrt(2), suits a layer before a ReLU. `center` and `oni_groups` go to `orthogonalize`.
    """

    def forward(self, input: Tensor) -> Tensor:
        if self.oni_groups > 1 or input.numel() >= self.in_features**2 or not is_recorded(self.weight):
            return super().forward(input)
        # With fewer samples than features, two products with the input cost less than forming the weight.
        b, x = orthogonal_factors(self.weight, self.iterations, self.center, 1)
        if b is None:
            return F.linear(input, self._scaled(x), self.bias)
        return F.linear(F.linear(input, x), self._scaled(b), self.bias)


class ONIConv1d(ONILayer, Conv1d, plain=Conv1d):
    """Conv1d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""


class ONIConv2d(ONILayer, Conv2d, plain=Conv2d):
    """Conv2d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""


class ONIConvTranspose2d(ONILayer, ConvTranspose2d, plain=ConvTranspose2d):
    """ConvTranspose2d, with ONILinear's keywords. Each output channel's kernel is one row to orthogonalize."""


def to_oni(model: Module, **settings: Any) -> Module:
    """A copy in which every Linear, Conv1d, Conv2d and ConvTranspose2d is an ONI layer with these keywords.

    The old weights become the free matrices, so the copy computes something else.
    """
    converted = copy.deepcopy(model)
    for layer in list(converted.modules()):
        if type(layer) in _ONI_LAYERS and "weight" in layer._parameters:
            layer.__class__ = _ONI_LAYERS[type(layer)]
            cast(ONILayer, layer)._configure(**settings)
    return converted


def to_plain(model: Module) -> Module:
    """A copy in which every ONI layer is a plain one with its effective weight, so the outputs are the same."""
    converted = copy.deepcopy(model)
    for layer in list(converted.modules()):
        if isinstance(layer, ONILayer):
            if type(layer) is not _ONI_LAYERS[layer._plain]:
                raise TypeError(f"{type(layer).__name__} extends an ONI layer, so it has no plain counterpart")
            layer._become_plain()
    return converted
