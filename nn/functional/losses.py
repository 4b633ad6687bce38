"""Elementwise losses. `reduction` is "mean", "sum" or "none"."""

import math

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.autograd.record import record
from tinygrad_oni.backend.types import FLOATS
from tinygrad_oni.ops.activations import softplus
from tinygrad_oni.ops.arguments import expect_choice, expect_tensors
from tinygrad_oni.ops.pointwise import Fused
from tinygrad_oni.ops.reductions import squares_over

from .classification import reduce_loss

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "smooth_l1_loss",
]


def _errors(input: Tensor, target: Tensor) -> Tensor:
    expect_tensors("a loss", input, target)
    errors = input - target
    if errors.numel() > max(input.numel(), target.numel()):
        raise ValueError(
            f"an input of shape {input.shape} and a target of shape {target.shape} would broadcast to {errors.shape}, "
            "comparing every prediction with every target: reshape one of them, or expand both if that is meant"
        )
    return errors


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    errors = _errors(input, target)
    if reduction not in ("mean", "sum") or errors._array.dtype not in FLOATS:
        return reduce_loss(errors.square(), reduction)
    return squares_over(errors, tuple(range(errors.ndim)), (), float(errors.numel() if reduction == "mean" else 1))


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return reduce_loss(_errors(input, target).abs(), reduction)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if not delta > 0:
        raise ValueError(f"the width of the quadratic part must be positive, but got {delta}")
    errors = _errors(input, target)
    inner = errors.clamp(-delta, delta)
    return reduce_loss(inner * oni.sub(errors, inner, alpha=0.5), reduction)


def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """`huber_loss` divided by its width, `beta`."""
    return huber_loss(input, target, reduction, beta) / beta if beta else l1_loss(input, target, reduction=reduction)


def kl_div(input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target (log(target) - input), for an input of log-probabilities. "batchmean" gives the divergence per example."""
    expect_choice("reduction", reduction, "mean", "sum", "none", "batchmean")
    losses = target.exp() * (target - input) if log_target else oni.xlogy(target, target) - target * input
    return losses.sum() / (input.shape or (1,))[0] if reduction == "batchmean" else reduce_loss(losses, reduction)


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    expect_tensors("a loss", input, target)
    if input.shape != target.shape:
        raise ValueError(f"the target has shape {target.shape}, but must have the input's shape {input.shape}")


_probability_grad = Fused(lambda xp, grad, p, target: grad * (p - target) / xp.maximum(p * (1 - p), 1e-12))


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """For probabilities. Logarithms stop at -100, and the slope stays finite at 0 and 1."""
    _check_same_shape(input, target)
    if ((input < 0) | (input > 1) | (target < 0) | (target > 1)).any():
        raise RuntimeError(
            "binary_cross_entropy needs values from 0 to 1: for logits, use binary_cross_entropy_with_logits"
        )
    target = target.to(input.dtype)
    with oni.no_grad():
        values = (target - 1) * (-input).log1p().clamp(min=-100) - target * input.log().clamp(min=-100)
    edges = (input, _probability_grad, input, target), (target, lambda grad, p: grad * ((-p).log1p() - p.log()), input)
    losses = record("binary_cross_entropy", values._array, *edges)
    return reduce_loss(losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), without overflow. `pos_weight` scales the positive targets' part."""
    _check_same_shape(input, target)
    positive = target if pos_weight is None else target * pos_weight
    losses = (1 - target) * softplus(input, 1, math.inf) - positive * softplus(input, -1, math.inf)
    return reduce_loss(losses if weight is None else losses * weight, reduction)
