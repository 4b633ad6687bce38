"""Orthogonalization by Newton's iteration (Huang et al., CVPR 2020), composed of differentiable ops."""

import math
import operator

from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.matmul import gram, product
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
    check_settings(z, iterations, groups)
    shape = z._array.shape
    rows, columns = shape[0] // groups, math.prod(shape[1:])
    if not rows * columns:
        return z.clone()
    x = z if groups == 1 and len(shape) == 2 else z.reshape((groups, rows, columns) if groups > 1 else (rows, columns))
    if rows < columns if center is None else center:
        x = centered(x, (x.ndim - 1,))
    w = _iterate(x, iterations) if rows <= columns else _iterate(x.mT, iterations).mT.contiguous()
    return w if w._array.shape == shape else w.reshape(shape)


def _iterate(x: Tensor, iterations: int) -> Tensor:
    """Newton's iteration on matrices with no more rows than columns."""
    x, s = _bounded(x)
    # Steps can be taken on S alone, which is cheaper than updating X if X is much wider.
    at_once = MOST_STEPS_PER_GRAM if x.shape[-1] >= 1.75 * x.shape[-2] else 2
    for done in range(0, iterations, at_once):
        x = _newton_steps(x, gram(x) if done else s, min(at_once, iterations - done))
    return x


def _newton_steps(x: Tensor, s: Tensor, steps: int) -> Tensor:
    """X <- 3/2 X - 1/2 S X, where S = X X^T, that many times."""
    if steps == 1:
        return product(s, x, False, False, alpha=-1 / 2, addend=x, beta=3 / 2)
    # Two steps are X <- B X with a quartic B in S. Completing the square twice leaves only
    # squares of symmetric matrices, each of which costs half a product:
    #     P = 1/4 S^2 - 9/8 S + 27/32 I,    B = P^2 - 69/128 S + 1575/1024 I
    p = gram(s, alpha=1 / 4, addend=s, beta=-9 / 8, shift=27 / 32)
    b = gram(p, addend=s, beta=-69 / 128, shift=1575 / 1024)
    return (b if steps == 2 else _newton_steps(b, gram(b) @ s, steps - 2)) @ x


def _bounded(x: Tensor) -> tuple[Tensor, Tensor]:
    """X divided by sqrt(|X X^T|), so that no singular value exceeds 1, and then its X X^T."""
    matrix = x.ndim - 2, x.ndim - 1
    s = gram(x)
    size = euclidean_length(s, matrix, keepdim=True)
    if not all(1 / SAFE_SIZE < value < SAFE_SIZE for value in size._array.flat):
        # The result does not depend on X's scale, so any constant will do to bring the squares into range.
        largest = x.detach().abs().amax(matrix, keepdim=True)
        x = x / largest.masked_fill(largest == 0, 1)
        s = gram(x)
        size = euclidean_length(s, matrix, keepdim=True).clamp(min=0.5)  # it is at least 1, unless X is 0
    factor = size.rsqrt()
    return x * factor, s * factor.square()


def check_settings(z: Tensor, iterations: int, groups: int) -> None:
    expect_float("orthogonalize", z)
    if z.ndim < 2:
        raise RuntimeError(f"orthogonalize needs at least 2 dimensions, but got shape {z.shape}")
    if operator.index(iterations) < 0:
        raise ValueError(f"iterations cannot be negative, but got {iterations}")
    if operator.index(groups) < 1 or len(z) % groups:
        raise ValueError(f"{len(z)} rows cannot be divided into {groups} equal groups")
