"""Weight norm and spectral norm with the state-dict keys of PyTorch's `parametrizations`."""

from .reparameterization import AnyModule, SpectralNorm, WeightNorm


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Train the length and the direction of each slice along `dim`."""
    WeightNorm(module, name, [f"parametrizations.{name}.original{number}" for number in (0, 1)], dim)
    return module


def spectral_norm(
    module: AnyModule, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyModule:
    """Divide the weight by its largest singular value, which a power iteration tracks during training."""
    paths = [f"parametrizations.{name}.{last}" for last in ("original", "0._u", "0._v")]
    SpectralNorm(module, name, paths, n_power_iterations, eps, dim, warm_up=15)
    return module
