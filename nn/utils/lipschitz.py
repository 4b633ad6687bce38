"""An upper bound on how far a model can stretch a change of its input."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad

from .. import containers, convolution, linear, lookup, normalization, stateless as layers
from ..functional import pad
from ..functional.geometry import per_axis
from ..module import Module
from ..oni import ONILinear
from ..registries import joined
from .reparameterization import SpectralNorm

type Rule = Callable[[Any, Tensor], float]  # a layer's bound, for inputs of that tensor's shape

SLACK = 1 + 1e-6  # for rounding in the bound itself


class _Unbounded(Exception):
    """Its text says why."""


@no_grad()
def lipschitz_bound(model: Module, input_shape: Sequence[int]) -> float:
    """An L with |model(a) - model(b)| <= L |a - b| in the 2-norm, for inputs of this shape, the batch included.

    It is the product of the bounds of a Sequential's layers, in their present modes. Any other forward is refused.
    """
    model, random_state = copy.deepcopy(model), oni.get_rng_state()
    dtype = next((x.dtype for x in (*model.parameters(), *model.buffers()) if x.is_floating_point()), None)
    try:
        return _bound(model, "", oni.zeros(input_shape, dtype=dtype))[0]
    finally:
        oni.set_rng_state(random_state)


def _bound(module: Module, path: str, x: Tensor) -> tuple[float, Tensor]:
    """The bound, and the output."""
    try:
        kind = _known_class(module)
        if kind is containers.Sequential:
            total = 1.0
            for name, layer in module._modules.items():
                bound, x = _bound(layer, joined(path, name), x)
                total *= bound
            return total, x
        output = module(x)  # which also checks the shape
        if not (isinstance(output, Tensor) and math.isfinite(bound := _RULES[kind](module, x))):
            raise _Unbounded("it does not give one finite tensor")
        return bound * (1 if bound == 1 else SLACK), output
    except _Unbounded as reason:
        raise ValueError(f"cannot bound {type(module).__name__}{f' at {path}' if path else ''}: {reason}") from None


def _known_class(module: Module) -> type[Module]:
    if module._forward_hooks or not all(isinstance(x, SpectralNorm) for x in module._forward_pre_hooks.values()):
        raise _Unbounded("a hook could change what it computes")
    for kind in type(module).__mro__:
        if kind in _RULES or kind is containers.Sequential:
            steps = "__call__", "__iter__", "forward", "_conv_forward", "_function"
            if all(getattr(type(module), x, None) is getattr(kind, x, None) and x not in vars(module) for x in steps):
                return kind
            break
    raise _Unbounded("no bound is known for its forward")


def _largest_singular_value(matrices: Tensor) -> float:
    return float(oni.linalg.svdvals(matrices.double()).amax()) if matrices.isfinite().all() else math.inf


def _nonnegative_map(layer: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """For an affine map with no negative coefficient: the root of its largest row sum times its largest column sum."""
    ones = oni.ones_like(x, dtype=oni.float64).requires_grad_()
    with oni.enable_grad():
        rows = layer(ones) - layer(oni.zeros_like(ones))
        (columns,) = oni.autograd.grad(rows.sum(), ones)
    return math.sqrt(rows.amax().item() * columns.amax().item())


def _circular_norm(kernel: Tensor, layer: Any, grid: Sequence[int]) -> float:
    """That of the convolution on a periodic grid, whose sides are multiples of the stride.

    At each frequency it is a small matrix, from each channel and offset within a stride to each output channel (Sedghi,
    Gupta and Long, ICLR 2019). A complex matrix has the singular values of [[real, -imaginary], [imaginary, real]].
    """
    kernel, factors = kernel.double().unflatten(0, (layer.groups, -1)), []
    for size, taps, stride, dilation in zip(grid, layer.kernel_size, layer.stride, layer.dilation):
        places = oni.arange(taps) * dilation
        count = size // stride if places[-1] >= stride else 1  # windows that never overlap are alike at all frequencies
        angles = 2 * math.pi / count * oni.outer(oni.arange(count), places // stride).double()
        in_phase = (places % stride == oni.arange(stride)[:, None]).double()
        factors.append((angles, in_phase))
    if len(factors) == 1:
        kernel, factors = kernel[..., None, :], [(kernel.new_zeros(1, 1), kernel.new_ones(1, 1)), *factors]
    (down, down_phase), (across, across_phase) = factors
    split = oni.einsum("gocij,pi,qj->ijgocpq", kernel, down_phase, across_phase).flatten(4)
    largest = 0.0
    for row in down[: len(down) // 2 + 1]:  # the others are conjugates
        for angles in oni.split(row[:, None] + across[:, None, :], max(1, 2**22 // split[0, 0].numel())):
            real, imaginary = (oni.tensordot(wave(angles), split, 2) for wave in (oni.cos, oni.sin))
            whole = oni.cat([oni.cat([real, -imaginary], -1), oni.cat([imaginary, real], -1)], -2)
            largest = max(largest, _largest_singular_value(whole))
    return largest


def _convolution(layer: Any, x: Tensor) -> float:
    """Without padding, it is a part of the circular convolution on a grid that has room for its whole input."""
    sizes, kernel, margins = x.shape[-layer._rank :], layer._applied_weight(), layer._margins()
    totals = [before + after for before, after in zip(margins[::2], margins[1::2])][::-1]
    spans = [(taps - 1) * dilation for taps, dilation in zip(layer.kernel_size, layer.dilation)]
    axes = list(zip(sizes, totals, spans, layer.stride))
    if layer.padding_mode == "circular" and all(n % stride == 0 and total <= span for n, total, span, stride in axes):
        return _circular_norm(kernel, layer, sizes)
    norm = _circular_norm(kernel, layer, [-(-(n + total) // stride) * stride for n, total, _, stride in axes])
    if layer.padding_mode == "zeros":
        return norm
    return norm * _nonnegative_map(functools.partial(pad, pad=margins, mode=layer.padding_mode), x)


def _transposed_convolution(layer: Any, x: Tensor) -> float:
    """It has the norm of the convolution that leads back from its uncropped output."""
    axes = zip(x.shape[-layer._rank :], layer.kernel_size, layer.stride, layer.dilation)
    grid = [(n + (taps - 1) * dilation // stride) * stride for n, taps, stride, dilation in axes]
    return _circular_norm(layer._applied_weight(), layer, grid)


def _max_pool(rank: int, layer: Any, x: Tensor) -> float:
    """The root of the number of windows that one input can be in."""
    taps, strides, dilations = (
        per_axis("size", value, rank, 1)
        for value in (layer.kernel_size, layer.stride or layer.kernel_size, layer.dilation)
    )
    return math.sqrt(math.prod(-(-n * math.gcd(s, d) // s) for n, s, d in zip(taps, strides, dilations)))


def _batch_norm(layer: Any, x: Tensor) -> float:
    if layer.training or layer.running_var is None:
        raise _Unbounded("it uses the batch's own statistics. Call eval()")
    slopes = (layer.running_var.double() + layer.eps).rsqrt()
    return float((slopes if layer.weight is None else slopes * layer.weight).abs().amax())


def _softplus(layer: Any, x: Tensor) -> float:
    if layer.threshold < 20:
        raise _Unbounded("it jumps at its threshold")
    return 1.0


def _constant(bound: float) -> Rule:
    return lambda layer, x: bound


_NONNEGATIVE = [x for x in layers.__all__ if any(part in x for part in ("AvgPool", "Pad", "Unfold", "Upsample"))]
_NOT_STRETCHING = "Flatten", "Hardtanh", "LogSigmoid", "PixelShuffle", "ReLU", "ReLU6", "Tanh", "Unflatten"
_RULES: dict[type[Module], Rule] = {
    **{getattr(layers, name): _nonnegative_map for name in _NONNEGATIVE},
    **{getattr(layers, name): _constant(1.0) for name in _NOT_STRETCHING},
    **dict.fromkeys([linear.Linear, ONILinear], lambda layer, x: _largest_singular_value(layer._applied_weight())),
    **dict.fromkeys([convolution.Conv1d, convolution.Conv2d], _convolution),
    **dict.fromkeys([convolution.ConvTranspose1d, convolution.ConvTranspose2d], _transposed_convolution),
    **dict.fromkeys([normalization.BatchNorm1d, normalization.BatchNorm2d], _batch_norm),
    **dict.fromkeys([layers.Dropout, layers.Dropout2d], lambda layer, x: 1 / (1 - layer.p * layer.training or 1)),
    linear.Identity: _constant(1.0),
    lookup.PReLU: lambda layer, x: max(1.0, float(layer.weight.abs().amax())),
    layers.ELU: lambda layer, x: max(1.0, abs(layer.alpha)),
    layers.GELU: _constant(1.129),
    layers.LeakyReLU: lambda layer, x: max(1.0, abs(layer.negative_slope)),
    layers.LogSoftmax: lambda layer, x: math.sqrt(x.shape[layer.dim]),
    layers.MaxPool1d: functools.partial(_max_pool, 1),
    layers.MaxPool2d: functools.partial(_max_pool, 2),
    layers.Sigmoid: _constant(0.25),
    layers.SiLU: _constant(1.1),
    layers.Softmax: _constant(0.5),
    layers.Softplus: _softplus,
}
