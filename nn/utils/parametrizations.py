"""ONI, weight norm and spectral norm, as parametrizations."""

import functools
from typing import Any

import tinygrad_oni as torch
from tinygrad_oni import Tensor, no_grad

from .. import functional as F
from ..convolution import _Convolution, _Transposed, swap_channels
from ..module import Module
from ..oni_weight import SETTINGS, ONIWeight
from .parametrize import register_parametrization

WARM_UP_ITERATIONS = 15


class ONI(ONIWeight):
    """Orthogonalizes a weight of this module, with an ONI layer's keywords. It does so once for each change."""

    _printed = SETTINGS

    def __init__(self, module: Module, name: str, **settings: Any) -> None:
        if not isinstance(weight := getattr(module, name, None), Tensor):
            raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
        is_kernel = isinstance(module, _Convolution) and name == "weight"
        self.groups, self.is_transposed = (
            module.groups if is_kernel else 1,
            is_kernel and isinstance(module, _Transposed),
        )
        self._configure(weight, **settings)

    def _as_rows(self, weight: Tensor) -> Tensor:
        return swap_channels(weight, self.groups) if self.is_transposed else weight

    def forward(self, z: Tensor) -> Tensor:
        weight: Tensor = self._once(z, self._whole)[0]
        return weight

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def oni[Layer: Module](
    module: Layer,
    name: str = "weight",
    *,
    iterations: int | None = None,
    tolerance: float = 0.01,
    center: bool = False,
    groups: int = 1,
) -> Layer:
    """Make the weight `orthogonalize(original)`. Gates or projections that are stacked in it each want a group."""
    settings = {"iterations": iterations, "tolerance": tolerance, "center": center, "oni_groups": groups}
    return register_parametrization(module, name, ONI(module, name, scale=1.0, learnable_gain=False, **settings))


class _WeightNorm(Module):
    """The length g and the direction v of each slice along `dim`, or of the whole for None or -1."""

    def __init__(self, dim: int | None = 0) -> None:
        self.dim = -1 if dim is None else dim

    def _lengths(self, v: Tensor) -> Tensor:
        others = [axis for axis in range(v.ndim) if axis != self.dim % v.ndim]
        return v.norm() if self.dim == -1 else v.norm(2, others, keepdim=True) if others else v.abs()

    def forward(self, g: Tensor, v: Tensor) -> Tensor:
        return v * (g / self._lengths(v))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._lengths(weight), weight


class PowerIteration:
    """Tracks a weight's largest singular value, through the singular vectors u and v."""

    def __init__(self, module: Module, steps: int, eps: float, dim: int | None) -> None:
        if steps < 1:
            raise ValueError(f"n_power_iterations must be positive, but got {steps}")
        self.steps, self.eps = steps, eps
        self.dim = int(isinstance(module, _Transposed)) if dim is None else dim  # that of the outputs

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def random_vectors(self, weight: Tensor) -> list[Tensor]:
        sizes = self.matrix(weight).shape
        return [F.normalize(torch.randn(size, dtype=weight.dtype), dim=0, eps=self.eps) for size in sizes]

    @no_grad()
    def advance(self, weight: Tensor, u: Tensor, v: Tensor, steps: int, *, u_first: bool) -> None:
        matrix = self.matrix(weight)
        updates = [(u, matrix, v), (v, matrix.T, u)]
        for target, factor, source in (updates if u_first else updates[::-1]) * steps:
            target.copy_(F.normalize(factor @ source, dim=0, eps=self.eps))

    def normalized(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # Copies, since a GAN's discriminator runs again, and moves them, before backward.
        return weight / torch.dot(u.clone(), self.matrix(weight) @ v.clone())


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        self.iteration = iteration
        for name, vector in zip(["_u", "_v"], iteration.random_vectors(weight)):
            self.register_buffer(name, vector)
        iteration.advance(weight, self._u, self._v, WARM_UP_ITERATIONS, u_first=True)

    def forward(self, weight: Tensor) -> Tensor:
        self.iteration.advance(weight, self._u, self._v, self.iteration.steps * self.training, u_first=True)
        return self.iteration.normalized(weight, self._u, self._v)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def _accept_plain_keys(name: str, module: Module, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Those of `utils.weight_norm`."""
    for number, key in enumerate([f"{prefix}{name}_g", f"{prefix}{name}_v"]):
        if key in state_dict and name in module._computed:
            state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)


def weight_norm[Layer: Module](module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train the length and the direction of each slice along `dim`."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(functools.partial(_accept_plain_keys, name))
    return module


def spectral_norm[Layer: Module](
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide the weight by its largest singular value, which a power iteration tracks during training."""
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, _SpectralNorm(weight, iteration))
