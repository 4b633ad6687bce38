"""Initial values. Each function overwrites its tensor, outside the graph, and returns it."""

import math
from statistics import NormalDist

import tinygrad_oni as oni
from tinygrad_oni import Generator, Tensor, no_grad
from tinygrad_oni.ops.arguments import expect_choice

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4, "linear": 1.0, "sigmoid": 1.0} | {
    f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps a signal's variance through this nonlinearity. `param` is leaky_relu's slope."""
    expect_choice("nonlinearity", nonlinearity, "leaky_relu", *_GAINS)
    return _GAINS.get(nonlinearity) or math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan-in and fan-out need at least 2 dimensions, but got shape {tensor.shape}")
    field = tensor.shape[2:].numel()
    return tensor.shape[1] * field, tensor.shape[0] * field


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, but got shape {tensor.shape}")
    return tensor.copy_(oni.eye(*tensor.shape))


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal samples that lie between a and b."""
    normal = NormalDist(mean, std)
    if normal.cdf(b) - normal.cdf(a) > 0.3:
        normal_(tensor, mean, std, generator)
        while (outside := (tensor < a) | (tensor > b)).any():
            tensor.copy_(oni.where(outside, normal_(oni.empty_like(tensor), mean, std, generator), tensor))
        return tensor
    # Most normal samples would miss, so propose uniform ones and accept them by their density.
    nearest, pending = min(max(mean, a), b), oni.ones_like(tensor, dtype=oni.bool)
    while pending.any():
        tensor.copy_(oni.where(pending, uniform_(oni.empty_like(tensor), a, b, generator), tensor))
        log_density = ((nearest - mean) ** 2 - (tensor - mean) ** 2) / (2 * std**2)
        pending = pending & (oni.rand_like(tensor, generator=generator).log() > log_density)
    return tensor


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(1, sum(_calculate_fan_in_and_fan_out(tensor))))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    return normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def _kaiming_deviation(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    expect_choice("mode", mode, "fan_in", "fan_out")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(1, _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Orthonormal rows, or columns if those are fewer. Trailing dimensions count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs at least 2 dimensions, but got shape {tensor.shape}")
    gaussian = oni.randn(len(tensor), tensor.shape[1:].numel(), dtype=tensor.dtype, generator=generator)
    wide = gaussian.shape[0] < gaussian.shape[1]
    q, r = oni.linalg.qr(gaussian.T if wide else gaussian)
    q = q * (gain * r.diagonal().sign())  # without the signs, QR favours some matrices
    return tensor.copy_((q.T if wide else q).reshape(tensor.shape))
