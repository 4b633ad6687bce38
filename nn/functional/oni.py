"""Orthogonalization by Newton's iteration (Huang et al., CVPR 2020), composed of differentiable ops."""

import functools
import math
import operator

from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.matmul import gram, matmul, product
from tinygrad_oni.ops.reductions import centered, euclidean_length

__all__ = ["orthogonalize"]

# Rounding errors in S grow with every step that does not recompute it from X.
MOST_STEPS_PER_GRAM = 6
SAFE_SIZE = 1e8  # of X X^T: the powers of it that values and gradients hold stay far inside float32's range


def orthogonalize(z: Tensor, iterations: int = 5, *, center: bool | None = None, groups: int = 1) -> Tensor:
    """Drive the singular values of z towards 1, and keep its singular vectors.

    z has one row per output, and its other dimensions count as one. With `groups`, each block of rows
    is treated alone. `center` first subtracts each row's mean. That costs a rank unless there are
    fewer rows than columns, so by default it is done only then.
    """
    *factors, x = orthogonal_factors(z, iterations, center, groups)
    w = factors[0] @ x if factors else x
    return w if w._array.shape == z._array.shape else w.reshape(z.shape)


def orthogonal_factors(z: Tensor, iterations: int, center: bool | None, groups: int) -> list[Tensor]:
    """The result as one matrix per group, or as a square one and another whose product it is."""
    check_settings(z, iterations, groups)
    shape = z._array.shape
    rows, columns = shape[0] // groups, math.prod(shape[1:])
    if not rows * columns:
        return [z.clone()]
    x = z if groups == 1 and len(shape) == 2 else z.reshape((groups, rows, columns) if groups > 1 else (rows, columns))
    if rows < columns if center is None else center:
        x = centered(x, (x.ndim - 1,))
    if rows > columns:
        return [functools.reduce(matmul, _iterate(x.mT, iterations)).mT.contiguous()]
    return _iterate(x, iterations)


def _iterate(x: Tensor, iterations: int) -> list[Tensor]:
    """Newton's iteration on matrices with no more rows than columns."""
    x, s, factor = _with_bound(x)
    s = s * factor.square()
    if iterations >= 2 and x.shape[-1] >= 1.75 * x.shape[-2]:
        # Updating a wide X costs more than taking the steps on its small S, so several are gathered.
        b = _gathered(s, min(iterations, MOST_STEPS_PER_GRAM)) * factor
        for done in range(MOST_STEPS_PER_GRAM, iterations, MOST_STEPS_PER_GRAM):
            x = b @ x
            if iterations - done == 1:
                return [_step(x, gram(x))]
            b = _gathered(gram(x), min(iterations - done, MOST_STEPS_PER_GRAM))
        return [b, x]
    x = x * factor
    for done in range(0, iterations, 2):
        s = gram(x) if done else s
        x = _step(x, s) if iterations - done == 1 else _two_steps(s) @ x
    return [x]


def _step(x: Tensor, s: Tensor, symmetric: bool = False) -> Tensor:
    """X <- 3/2 X - 1/2 S X, where S = X X^T."""
    return product(s, x, alpha=-1 / 2, addend=x, beta=3 / 2, symmetric=symmetric)


def _two_steps(s: Tensor) -> Tensor:
    p = gram(s, alpha=1 / 4, addend=s, beta=-9 / 8, shift=27 / 32)
    return gram(p, addend=s, beta=-69 / 128, shift=1575 / 1024)


def _gathered(s: Tensor, steps: int) -> Tensor:
    b = _two_steps(s)
    if steps == 2:
        return b
    s = product(gram(b), s, symmetric=True)
    return _step(b, s, symmetric=True) if steps == 3 else product(_gathered(s, steps - 2), b, symmetric=True)


def _with_bound(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    matrix = x.ndim - 2, x.ndim - 1
    s = gram(x)
    size = euclidean_length(s, matrix, keepdim=True)
    if not all(1 / SAFE_SIZE < value < SAFE_SIZE for value in size._array.flat):
        # The result does not depend on X's scale, so any constant will do to bring the squares into range.
        largest = x.detach().abs().amax(matrix, keepdim=True)
        x = x / largest.masked_fill(largest == 0, 1)
        s = gram(x)
        size = euclidean_length(s, matrix, keepdim=True).clamp(min=0.5)  # it is at least 1, unless X is 0
    return x, s, size.rsqrt()


def check_settings(z: Tensor, iterations: int, groups: int) -> None:
    expect_float("orthogonalize", z)
    if z.ndim < 2:
        raise RuntimeError(f"orthogonalize needs at least 2 dimensions, but got shape {z.shape}")
    if operator.index(iterations) < 0:
        raise ValueError(f"iterations cannot be negative, but got {iterations}")
    if operator.index(groups) < 1 or len(z) % groups:
        raise ValueError(f"{len(z)} rows cannot be divided into {groups} equal groups")
