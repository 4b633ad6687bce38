"""Normalisation of activations."""

from collections.abc import Sequence

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.ops.arguments import Dims, expect_float, integers
from tinygrad_oni.ops.normalization import standardize
from tinygrad_oni.ops.reductions import count

__all__ = ["batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm", "normalize", "rms_norm"]


def _check(name: str, input: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    expect_float(name, input)
    for role, tensor in tensors.items():
        if tensor is not None and (tensor._array.shape != shape or tensor.dtype is not input.dtype):
            raise RuntimeError(
                f"{name} of {input.dtype} of shape {input.shape} needs a {role} of that dtype and of shape {shape}, "
                f"but got {tensor.dtype} of shape {tensor.shape}"
            )


def _by_channel(name: str, input: Tensor, **vectors: Tensor | None) -> list[Tensor | None]:
    """The vectors, shaped to broadcast along dimension 1."""
    if input.ndim < 2:
        raise RuntimeError(f"{name} needs an input of shape (N, C, ...), but got {input.shape}")
    _check(name, input, input._array.shape[1:2], **vectors)
    return [None if v is None else v.view(len(v), *[1] * (input.ndim - 2)) for v in vectors.values()]


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is None:
        return x if bias is None else x + bias
    return x * weight if bias is None else oni.addcmul(bias, x, weight)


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
    mean, variance, scale, shift = _by_channel(
        name, input, running_mean=running[0], running_var=running[1], weight=weight, bias=bias
    )
    if not measure:
        if mean is None or variance is None:
            raise RuntimeError(f"{name} needs running_mean and running_var when it does not use the input's statistics")
        # Copies, so that a later training step cannot spoil this graph.
        factor = (variance.detach() + eps).rsqrt()
        return _affine(input - mean.detach(), factor if scale is None else factor * scale, shift)
    size = count(input, axes)
    if size == 1:
        raise ValueError(
            f"{name} needs more than 1 value per channel to measure a variance, but got shape {input.shape}"
        )
    output, total, squares = standardize(
        input, axes, eps, 1.0 if scale is None else scale, 0.0 if shift is None else shift
    )
    with no_grad():
        for average, sums, divisor in (running[0], total, size), (running[1], squares, size - 1):
            if average is not None and sums is not None and input.numel():
                average.copy_((1 - momentum) * average._array + momentum / divisor * sums.mean(0).ravel())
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
    scale, shift = _by_channel("group_norm", input, weight=weight, bias=bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise RuntimeError(f"the channels of shape {input.shape} cannot be divided into {num_groups} groups")
    grouped = input.reshape(len(input), num_groups, input.shape[1:].numel() // num_groups)
    return _affine(standardize(grouped, (2,), eps)[0].view(input.shape), scale, shift)


def _trailing_axes(name: str, input: Tensor, normalized_shape: Sequence[int], **tensors: Tensor | None) -> Shape:
    shape = integers((normalized_shape,))
    if not shape or input._array.shape[-len(shape) :] != shape:
        raise RuntimeError(f"{name} needs an input that ends in the shape {shape}, but got {input.shape}")
    _check(name, input, shape, **tensors)
    return tuple(range(input.ndim - len(shape), input.ndim))


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions."""
    axes = _trailing_axes("layer_norm", input, normalized_shape, weight=weight, bias=bias)
    return _affine(standardize(input, axes, eps)[0], weight, bias)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide by the root mean square over the last dimensions."""
    axes = _trailing_axes("rms_norm", input, normalized_shape, weight=weight)
    return _affine(
        standardize(input, axes, oni.finfo(input.dtype).eps if eps is None else eps, center=False)[0], weight, None
    )


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = oni.broadcast_tensors(x1, x2)
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)
