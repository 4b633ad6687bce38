"""Dropout. What is kept is scaled up, so that evaluation needs no change."""

from tinygrad_oni import Tensor, float64, rand
from tinygrad_oni.backend.types import Shape
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.casting import cast
from tinygrad_oni.ops.pointwise import Fused

__all__ = ["dropout", "dropout2d"]

_mask = Fused(lambda xp, draws, kept: xp.where(draws < kept, 1 / kept, 0))


def _dropped(input: Tensor, p: float, training: bool, inplace: bool, mask_shape: Shape) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must lie between 0 and 1, but got {p}")
    if not (training and p):
        return input
    expect_float("dropout", input)
    # PyTorch compares float64 draws, so a seeded program drops the same elements.
    draws = rand(mask_shape, dtype=float64) if p < 1 else None
    mask = 0.0 if draws is None else cast(_mask(draws, 1.0 - p), input._array.dtype)
    return input.mul_(mask) if inplace else input * mask


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability p."""
    return _dropped(input, p, training, inplace, input.shape)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each channel of each example in (N, C, ...) with probability p."""
    return _dropped(input, p, training, inplace, input.shape[:2] + (1,) * (input.ndim - 2))
