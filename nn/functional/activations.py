"""Nonlinearities."""

import math
from collections.abc import Callable
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor, log_softmax, sigmoid, softmax, tanh
from tinygrad_oni.ops import activations
from tinygrad_oni.ops.arguments import expect_choice
from tinygrad_oni.ops.in_place import apply_in_place

__all__ = [
    "elu", "gelu", "hardtanh", "leaky_relu", "log_softmax", "logsigmoid", "prelu", "relu", "relu6", "sigmoid", "silu",
    "softmax", "softplus", "tanh",
]  # fmt: skip


def run(op: Callable[..., Tensor], inplace: bool, input: Tensor, *settings: Any) -> Tensor:
    return apply_in_place(op, True, input, *settings) if inplace else op(input, *settings)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return run(activations.relu, inplace, input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return run(activations.leaky_relu, inplace, input, negative_slope)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with one learned slope, or one for each channel."""
    if weight.ndim > 1 or weight.numel() not in (1, *input.shape[1:2]):
        raise RuntimeError(f"prelu needs one slope or one per channel of shape {input.shape}, but got {weight.shape}")
    slopes = weight.reshape(() if weight.numel() == 1 else (-1, *[1] * (input.ndim - 2)))
    result: Tensor = oni.where(input > 0, input, slopes * input)
    return result


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} cannot be greater than max_val {max_val}")
    return run(activations.hardtanh, inplace, input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0, 6, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha (exp(x) - 1) elsewhere."""
    return run(lambda x: oni.add(x.relu(), activations.negative_part(x).expm1(), alpha=alpha), inplace, input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x sigmoid(x)."""
    return run(activations.silu, inplace, input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function at x, or its "tanh" approximation."""
    expect_choice("approximate", approximate, "none", "tanh")
    return activations.gelu(input) if approximate == "none" else activations.tanh_gelu(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta x)) / beta, and x itself where beta x exceeds the threshold."""
    return activations.softplus(input, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    return activations.softplus(input, -1, math.inf)
