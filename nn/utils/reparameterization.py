"""Weight norm and spectral norm: a module's weight is computed from other parameters before each call."""

from operator import attrgetter
from typing import Any, TypeVar

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad

from .. import functional as F
from ..module import Module
from ..parameter import Parameter

AnyModule = TypeVar("AnyModule", bound=Module)


class _Computed:
    """Takes the parameter `name` from a module, and keeps what it is computed from under other dotted paths."""

    def __init__(self, name: str, paths: list[str]) -> None:
        self.name, self.paths = name, paths

    def _take(self, module: Module) -> Tensor:
        if self.name not in module._parameters:
            raise ValueError(f"{type(module).__name__} has no parameter {self.name!r}, or it is computed already")
        weight: Tensor = vars(module).pop(self.name)
        return weight.detach()

    def _install(self, module: Module, values: list[Tensor]) -> None:
        for path, value in zip(self.paths, values):
            holder, (*parents, last) = module, path.split(".")
            for parent in parents:
                holder = vars(holder).setdefault(parent, Module())
            holder.register_parameter(last, value) if isinstance(value, Parameter) else holder.register_buffer(
                last, value
            )
        setattr(module, self.name, no_grad()(self.compute)(False, *values))
        module.register_forward_pre_hook(self._before)
        module.register_forward_hook(self._after)

    def compute(self, training: bool, *values: Tensor) -> Tensor:
        raise NotImplementedError

    def _before(self, module: Module, _: Any) -> None:
        setattr(module, self.name, self.compute(module.training, *attrgetter(*self.paths)(module)))

    def _after(self, module: Module, *_: Any) -> None:
        setattr(module, self.name, getattr(module, self.name).detach())  # holding the graph would prevent copying


class WeightNorm(_Computed):
    def __init__(self, module: Module, name: str, paths: list[str], dim: int | None) -> None:
        super().__init__(name, paths)
        self.dim, weight = None if dim == -1 else dim, self._take(module)
        self._install(module, [Parameter(self._lengths(weight)), Parameter(weight)])

    def _lengths(self, v: Tensor) -> Tensor:
        others = [] if self.dim is None else [axis for axis in range(v.ndim) if axis != self.dim % v.ndim]
        return v.norm() if self.dim is None else v.norm(2, others, keepdim=True) if others else v.abs()

    def compute(self, training: bool, *values: Tensor) -> Tensor:
        g, v = values
        return v * (g / self._lengths(v))


class SpectralNorm(_Computed):
    """PyTorch's two versions differ in which vector they update first, and in warming up."""

    def __init__(
        self, module: Module, name: str, paths: list[str], steps: int, eps: float, dim: int | None, warm_up: int
    ) -> None:
        if steps < 1:
            raise ValueError(f"n_power_iterations must be positive, but got {steps}")
        super().__init__(name, paths)
        self.dim = int(hasattr(module, "output_padding")) if dim is None else dim  # a transposed convolution's outputs
        self.steps, self.eps, self.u_first, weight = steps, eps, bool(warm_up), self._take(module)
        u, v = (F.normalize(oni.randn(size, dtype=weight.dtype), dim=0, eps=eps) for size in self._matrix(weight).shape)
        self._iterate(weight, u, v, warm_up and warm_up + steps * module.training)
        self._install(module, [Parameter(weight), u, v])

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    @no_grad()
    def _iterate(self, weight: Tensor, u: Tensor, v: Tensor, steps: int) -> None:
        matrix = self._matrix(weight)
        updates = [(u, matrix, v), (v, matrix.T, u)]
        for target, factor, source in (updates if self.u_first else updates[::-1]) * steps:
            target.copy_(F.normalize(factor @ source, dim=0, eps=self.eps))

    def compute(self, training: bool, *values: Tensor) -> Tensor:
        weight, u, v = values
        self._iterate(weight, u, v, self.steps * training)
        # Copies, since a GAN's discriminator runs again, and moves them, before backward.
        return weight / oni.dot(u.clone(), self._matrix(weight) @ v.clone())


def weight_norm[AnyModule: Module](module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Train the length `weight_g` and the direction `weight_v` of each slice along `dim`."""
    WeightNorm(module, name, [f"{name}_g", f"{name}_v"], dim)
    return module


def spectral_norm[AnyModule: Module](
    module: AnyModule, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyModule:
    """Divide `weight_orig` by its largest singular value, which a power iteration tracks during training."""
    SpectralNorm(module, name, [f"{name}_orig", f"{name}_u", f"{name}_v"], n_power_iterations, eps, dim, warm_up=0)
    return module
