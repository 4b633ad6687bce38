"""Orthogonalization by Newton's iteration (Huang et al., CVPR 2020), composed of differentiable ops."""

import math
import operator
from collections.abc import Iterable

from tinygrad_oni import Tensor, cat
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.newton import Factors, fixed_steps, multiplied, steps_to_tolerance
from tinygrad_oni.ops.reductions import centered

__all__ = ["orthogonalize"]


def newtons_iteration(x: Tensor, scales: Iterable[float]) -> Tensor:
    """The definition. `ops/newton.py` computes the same with fewer products.

    Each step keeps the singular vectors, and takes each singular value s in (0, 1] to 3/2 s - 1/2 s^3, which is nearer
    to 1. The paper's scales are all 1. Larger ones get there sooner.
    """
    for scale in scales:
        x = scale * x
        x = 1.5 * x - 0.5 * (x @ x.mT) @ x
    return x


def orthogonalize(
    z: Tensor,
    iterations: int | None = None,
    *,
    tolerance: float = 0.01,
    center: bool = False,
    groups: int = 1,
    batch_dims: int = 0,
) -> Tensor:
    """Bring the singular values of z within `tolerance` of 1, and keep its singular vectors.

    With `iterations`, it takes that many of the paper's steps instead. After its first `batch_dims` dimensions, z has
    one row per output, and the rest count as one. With `groups`, each block of rows is treated alone. `center` first
    subtracts each row's mean, which hides the mean of a layer's input from it.
    """
    w = multiplied(*orthogonal_factors(z, iterations, tolerance, center, groups, batch_dims))
    return w if w.shape == z.shape else w.reshape(z.shape)


def orthogonal_factors(
    z: Tensor, iterations: int | None, tolerance: float, center: bool, groups: int, batch_dims: int = 0
) -> Factors:
    """`orthogonalize` for each matrix, less its last product, which a caller may find a cheaper place for."""
    check_settings(z, iterations, tolerance, groups, batch_dims)
    if not z.numel():
        return None, z.clone()
    count = math.prod(z.shape[:batch_dims]) * groups
    rows, columns = z.shape[batch_dims] // groups, math.prod(z.shape[batch_dims + 1 :])
    x = z if z.shape == (rows, columns) else z.reshape((count, rows, columns) if count > 1 else (rows, columns))
    if center:
        x = centered(x, (x.ndim - 1,))
        if iterations is None and rows >= columns:
            # Centring has cost a rank. A row of equal entries, which is orthogonal to all others, stands in for it.
            filler = x.detach().abs().mean((-2, -1), keepdim=True).expand(*x.shape[:-2], 1, columns)
            return None, multiplied(*_factors(cat([x, filler], -2), None, tolerance))[..., :-1, :].contiguous()
    return _factors(x, iterations, tolerance)


def _factors(x: Tensor, iterations: int | None, tolerance: float) -> Factors:
    if x.shape[-2] > x.shape[-1]:
        return None, multiplied(*_factors(x.mT, iterations, tolerance)).mT.contiguous()
    return steps_to_tolerance(x, tolerance) if iterations is None else fixed_steps(x, iterations)


def check_settings(z: Tensor, iterations: int | None, tolerance: float, groups: int, batch_dims: int = 0) -> None:
    expect_float("orthogonalize", z)
    if not 0 <= operator.index(batch_dims) <= z.ndim - 2:
        raise RuntimeError(f"orthogonalize needs at least 2 dimensions after {batch_dims} of batch, but got {z.shape}")
    if iterations is not None and operator.index(iterations) < 0:
        raise ValueError(f"iterations cannot be negative, but got {iterations}")
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, but got {tolerance}")
    if operator.index(groups) < 1 or z.shape[batch_dims] % groups:
        raise ValueError(f"{z.shape[batch_dims]} rows cannot be divided into {groups} equal groups")
