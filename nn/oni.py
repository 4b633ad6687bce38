"""Layers whose weights are orthogonalized on every step."""

import copy
import math
from typing import Any, ClassVar, TypedDict, Unpack

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.autograd.record import is_recorded

from . import functional as F, init
from .functional.oni import check_settings, orthogonal_factors
from .linear import Affine, Linear
from .module import Module
from .parameter import Parameter


class Settings(TypedDict, total=False):
    """The keywords that every ONI layer takes."""

    iterations: int
    scale: float
    learnable_gain: bool
    center: bool | None
    oni_groups: int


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
    _SETTINGS = "iterations", "scale", "center", "oni_groups"
    _cache: tuple[Any, list[_Fingerprint], Tensor] | None = None
    gain: Parameter | None = None

    def __init_subclass__(cls, plain: type[Affine] | None = None) -> None:
        if plain is not None:
            cls._plain, cls._printed = plain, plain._printed + cls._SETTINGS

    def _configure(
        self,
        iterations: int = 5,
        scale: float = math.sqrt(2),
        learnable_gain: bool = True,
        center: bool | None = None,
        oni_groups: int = 1,
    ) -> None:
        rows = self._as_rows(self.weight.detach())
        check_settings(rows, iterations, oni_groups)
        self.iterations, self.scale, self.center, self.oni_groups = iterations, scale, center, oni_groups
        self.gain = Parameter(oni.ones(len(rows), dtype=rows.dtype)) if learnable_gain else None

    def _as_rows(self, weight: Tensor) -> Tensor:
        """The weight with its outputs along dimension 0. Applied twice, it gives the weight back."""
        return weight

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
        return oni.tensor(np.linalg.svdvals(self._orthogonal_rows().flatten(1).numpy()))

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
        plain = object.__new__(self._plain)
        vars(plain).update(
            copy.deepcopy({k: v for k, v in self.__getstate__().items() if k not in ("gain", *self._SETTINGS)})
        )
        with no_grad():
            plain.weight.copy_(self.effective_weight())
        return plain


class ONILinear(ONILayer, Linear, plain=Linear):
    """A Linear layer whose weight is kept orthogonal by `iterations` steps of Newton's iteration.

    `weight` (out_features, in_features) is the free matrix, and `gain` (out_features,) scales each output.
    The default `scale`, sqrt(2), suits a layer before a ReLU. `center` and `oni_groups` go to `orthogonalize`.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        device: Any = None,
        dtype: Any = None,
        **settings: Unpack[Settings],
    ) -> None:
        Linear.__init__(self, in_features, out_features, bias, device, dtype)
        self._configure(**settings)

    def forward(self, input: Tensor) -> Tensor:
        if self.oni_groups > 1 or input.numel() >= self.in_features**2 or not is_recorded(self.weight):
            return super().forward(input)
        # With fewer samples than features, two products with the input cost less than forming the weight.
        b, x = orthogonal_factors(self.weight, self.iterations, self.center, 1)
        if b is None:
            return F.linear(input, self._scaled(x), self.bias)
        return F.linear(F.linear(input, x), self._scaled(b), self.bias)
