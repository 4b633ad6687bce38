"""Affine maps."""

from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import expect_tensors
from tinygrad_oni.ops.matmul import product, rows_times_matrix

__all__ = ["linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    if not (isinstance(input, Tensor) and isinstance(weight, Tensor)):
        expect_tensors("linear", input, weight)
    if weight._array.ndim == 2 and (bias is None or bias._array.ndim <= 1):
        if input._array.ndim == 2:
            return product(input, weight, bias, flip_b=True)
        return rows_times_matrix(input, weight, True, bias)
    return input @ weight.t() if bias is None else input @ weight.t() + bias
