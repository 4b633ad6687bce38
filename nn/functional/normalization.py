"""Normalisation of activations."""

from collections.abc import Sequence

import tinygrad_oni as oni
from tinygrad_oni import Tensor, is_grad_enabled, no_grad
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.ops.arguments import Dims, expect_constant, expect_float, integers
from tinygrad_oni.ops.normalization import by_channel, channel_totals, standardize_channels, standardize_rows
from tinygrad_oni.ops.pointwise import Fused
from tinygrad_oni.ops.reductions import count
from tinygrad_oni.tensor import wrap

__all__ = ["batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm", "normalize", "rms_norm"]


def _check(name: str, input: Tensor, shape: Shape | None, **tensors: Tensor | None) -> None:
    """Without a shape, the tensors must have one value per channel."""
    expect_float(name, input)
    array = input._array
    if shape is None and array.ndim < 2:
        raise RuntimeError(f"{name} needs an input of shape (N, C, ...), but got {input.shape}")
    shape = shape or array.shape[1:2]
    for role, tensor in tensors.items():
        if tensor is None:
            continue
        if tensor._array.shape != shape or tensor._array.dtype != array.dtype:
            raise RuntimeError(
                f"{name} of {input.dtype} of shape {input.shape} needs a {role} of that dtype and of shape {shape}, "
                f"but got {tensor.dtype} of shape {tensor.shape}"
            )


def _along_channels(input: Tensor, vector: Tensor) -> Tensor:
    return (
        vector.view(len(vector), *[1] * (input.ndim - 2)) if is_grad_enabled() else wrap(by_channel(vector, input.ndim))
    )


def _or_neutral(weight: Tensor | None, bias: Tensor | None) -> tuple[Tensor | float, Tensor | float]:
    return 1.0 if weight is None else weight, 0.0 if bias is None else bias


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """With one weight and bias for each channel."""
    weight, bias = (None if vector is None else _along_channels(x, vector) for vector in (weight, bias))
    if weight is None:
        return x if bias is None else x + bias
    return x * weight if bias is None else oni.addcmul(bias, x, weight)


_follow = Fused(lambda xp, average, sums, momentum, count: (1 - momentum) * average + momentum / count * sums)
_frozen = Fused(lambda xp, x, mean, factor, shift: (x - mean) * factor + shift)
_factor = Fused(lambda xp, variance, scale, eps: scale / xp.sqrt(variance + eps))


def _channel_norm(
    name: str,
    input: Tensor,
    axes: Shape,
    running: tuple[Tensor | None, Tensor | None],
    weight: Tensor | None,
    bias: Tensor | None,
    measure: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    mean, variance = running
    _check(name, input, None, running_mean=mean, running_var=variance, weight=weight, bias=bias)
    expect_constant(f"{name}'s running statistics, momentum or eps", mean, variance, momentum, eps)
    scale, shift = _or_neutral(weight, bias)
    if not measure:
        if mean is None or variance is None:
            raise RuntimeError(f"{name} needs running_mean and running_var when it does not use the input's statistics")
        vectors = wrap(mean._array), _factor(wrap(variance._array), scale, float(eps)), shift
        return _frozen(input, *[_along_channels(input, x) if isinstance(x, Tensor) else x for x in vectors])
    size = count(input, axes)
    if size == 1:
        raise ValueError(
            f"{name} needs more than 1 value per channel to measure a variance, but got shape {input.shape}"
        )
    output, total, squares = standardize_channels(input, axes, eps, scale, shift)
    for average, sums, divisor in (mean, total, size), (variance, squares, size - 1):
        if average is not None and input.numel():
            with no_grad():
                average.copy_(_follow(average, channel_totals(sums), float(momentum), float(divisor * sums.shape[0])))
    return output


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel, in training by the batch's statistics, which the running ones follow."""
    return _channel_norm(
        "batch_norm",
        input,
        (0, *range(2, input.ndim)),
        (running_mean, running_var),
        weight,
        bias,
        training,
        momentum,
        eps,
    )


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of each example."""
    return _channel_norm(
        "instance_norm",
        input,
        tuple(range(2, input.ndim)),
        (running_mean, running_var),
        weight,
        bias,
        use_input_stats,
        momentum,
        eps,
    )


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each group of channels of each example."""
    _check("group_norm", input, None, weight=weight, bias=bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise RuntimeError(f"the channels of shape {input.shape} cannot be divided into {num_groups} groups")
    grouped = input.reshape(len(input), num_groups, input.shape[1:].numel() // num_groups)
    return _affine(standardize_rows(grouped, eps).view(input.shape), weight, bias)


def _over_trailing(
    name: str,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    center: bool,
) -> Tensor:
    shape = integers((normalized_shape,))
    if not shape or input._array.shape[-len(shape) :] != shape:
        raise RuntimeError(f"{name} needs an input that ends in the shape {shape}, but got {input.shape}")
    _check(name, input, shape, weight=weight, bias=bias)
    if len(shape) == 1:
        return standardize_rows(input, eps, *_or_neutral(weight, bias), center)
    weight, bias = (None if x is None else x.flatten() for x in (weight, bias))
    return standardize_rows(input.flatten(-len(shape)), eps, *_or_neutral(weight, bias), center).view(input.shape)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions."""
    return _over_trailing("layer_norm", input, normalized_shape, weight, bias, eps, center=True)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide by the root mean square over the last dimensions."""
    expect_float("rms_norm", input)
    eps = oni.finfo(input.dtype).eps if eps is None else eps
    return _over_trailing("rms_norm", input, normalized_shape, weight, None, eps, center=False)


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = oni.broadcast_tensors(x1, x2)
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)
