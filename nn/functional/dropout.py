"""Dropout. What is kept is scaled up, so that evaluation needs no change."""

from tinygrad_oni import Tensor
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.ops.arguments import expect_float

from .activations import run

__all__ = ["dropout", "dropout2d"]


def _dropped(input: Tensor, p: float, training: bool, inplace: bool, mask_shape: Shape) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must lie between 0 and 1, but got {p}")
    if not (training and p):
        return input
    expect_float("dropout", input)
    mask = input.new_empty(mask_shape).bernoulli_(1 - p) / (1 - p) if p < 1 else 0.0
    return run(lambda x: x * mask, inplace, input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability p."""
    return _dropped(input, p, training, inplace, input.shape)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each channel of each example in (N, C, ...) with probability p."""
    return _dropped(input, p, training, inplace, input.shape[:2] + (1,) * (input.ndim - 2))
