"""Weight norm and spectral norm in PyTorch's older form, which keeps their tensors on the layer itself."""

from typing import Any

from tinygrad_oni import Tensor, no_grad

from ..module import Module
from .parametrizations import PowerIteration, _WeightNorm
from .parametrize import like, overwrite, register_like


class _Beside:
    """A `registries.Computed` whose sources are attributes, named by these endings."""

    endings: tuple[str, ...]

    def __init__(self, module: Module, name: str) -> None:
        if module._parameters.get(name) is None:
            raise ValueError(f"{type(module).__name__} has no parameter {name!r}, or it is computed already")
        self.name = name

    def install(self, module: Module, sources: list[Tensor]) -> None:
        for ending, source in zip(self.endings, sources):
            register_like(module, self.name + ending, source)
        delattr(module, self.name)
        module._computed[self.name] = self  # type: ignore[assignment]

    def sources(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + ending) for ending in self.endings]

    @classmethod
    def remove(cls, module: Module, name: str) -> None:
        computed: Any = module._computed.get(name)
        if not isinstance(computed, cls):
            raise ValueError(f"{name!r} of {type(module).__name__} has no {cls.__name__}")
        weight = like(computed.sources(module)[0], no_grad()(computed.final_value)(module))
        del module._computed[name]
        for ending in cls.endings:
            delattr(module, name + ending)
        register_like(module, name, weight)

    def final_value(self, module: Module) -> Tensor:
        return getattr(module, self.name)  # type: ignore[no-any-return]


class WeightNorm(_Beside):
    endings = "_g", "_v"

    def __init__(self, module: Module, name: str, dim: int | None) -> None:
        super().__init__(module, name)
        self.formula, weight = _WeightNorm(dim), module._parameters[name]
        self.install(module, [like(weight, x) for x in self.formula.right_inverse(weight.detach())])

    def get(self, module: Module) -> Tensor:
        return self.formula.forward(*self.sources(module))

    def set(self, module: Module, value: Tensor) -> None:
        overwrite(self.sources(module), self.formula.right_inverse(value.detach()))


class SpectralNorm(_Beside):
    """It iterates on each call of the layer. Until the first, an initialiser can fill the original as `weight`."""

    endings = "_orig", "_u", "_v"

    def __init__(self, module: Module, name: str, iteration: PowerIteration) -> None:
        super().__init__(module, name)
        self.iteration, self.called, weight = iteration, False, module._parameters[name]
        self.install(module, [weight, *iteration.random_vectors(weight)])
        self.handle = module.register_forward_pre_hook(self)

    def __call__(self, module: Module, _: Any) -> None:
        self.called, (weight, u, v) = True, self.sources(module)
        self.iteration.advance(weight, u, v, self.iteration.steps * module.training, u_first=False)

    def get(self, module: Module) -> Tensor:
        sources = self.sources(module)
        return self.iteration.normalized(*sources) if self.called else sources[0].detach()

    def set(self, module: Module, value: Tensor) -> None:
        overwrite(self.sources(module)[:1], value)

    def final_value(self, module: Module) -> Tensor:
        self.handle.remove()
        return self.iteration.normalized(*self.sources(module))


def weight_norm[Layer: Module](module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train the length `weight_g` and the direction `weight_v` of each slice along `dim`."""
    WeightNorm(module, name, dim)
    return module


def spectral_norm[Layer: Module](
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide `weight_orig` by its largest singular value, which a power iteration tracks during training."""
    SpectralNorm(module, name, PowerIteration(module, n_power_iterations, eps, dim))
    return module


def remove_weight_norm[Layer: Module](module: Layer, name: str = "weight") -> Layer:
    """Make the weight a plain parameter with its present value."""
    WeightNorm.remove(module, name)
    return module


def remove_spectral_norm[Layer: Module](module: Layer, name: str = "weight") -> Layer:
    """Make the weight a plain parameter with its present value."""
    SpectralNorm.remove(module, name)
    return module
