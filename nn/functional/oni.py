"""Orthogonalization by Newton's iteration (Huang et al., CVPR 2020), composed of differentiable ops.

With S = X X^T, one step is X <- 3/2 X - 1/2 S X. It keeps X's singular vectors, and takes each
singular value s in (0, 1] to 3/2 s - 1/2 s^3, which is nearer to 1.
"""

import math
import operator

from tinygrad_oni import Tensor
from tinygrad_oni.autograd.mode import scope
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.reductions import centered, euclidean_length
from tinygrad_oni.ops.symmetric import gram, squared, symmetric_times

__all__ = ["orthogonalize"]

WIDE = 1.75  # columns per row, from which steps are cheaper to take on S than on X
MOST_STEPS_ON_S = 6  # its rounding errors grow with each step, until it is computed from X again
SAFE_SIZE = 1e8  # of S: the powers of it that values and gradients hold stay far inside float32's range

type Factors = tuple[Tensor | None, Tensor]  # B and X, which stand for B @ X


def orthogonalize(z: Tensor, iterations: int = 5, *, center: bool | None = None, groups: int = 1) -> Tensor:
    """Drive the singular values of z towards 1, and keep its singular vectors.

    z has one row per output, and its other dimensions count as one. With `groups`, each block of rows
    is treated alone. `center` first subtracts each row's mean. That costs a rank unless there are
    fewer rows than columns, so by default it is done only then.
    """
    w = _multiplied(*orthogonal_factors(z, iterations, center, groups))
    return w if w._array.shape == z._array.shape else w.reshape(z.shape)


def orthogonal_factors(z: Tensor, iterations: int, center: bool | None, groups: int) -> Factors:
    """`orthogonalize` for each group's matrix, less its last product, which a caller may find a cheaper place for."""
    check_settings(z, iterations, groups)
    shape = z._array.shape
    rows, columns = shape[0] // groups, math.prod(shape[1:])
    if not rows * columns:
        return None, z.clone()
    x = z if groups == 1 and len(shape) == 2 else z.reshape((groups, rows, columns) if groups > 1 else (rows, columns))
    if rows < columns if center is None else center:
        x = centered(x, (x.ndim - 1,))
    if rows > columns:
        return None, _multiplied(*_iterate(x.mT, iterations, rows >= WIDE * columns)).mT.contiguous()
    return _iterate(x, iterations, columns >= WIDE * rows)


def _iterate(x: Tensor, iterations: int, wide: bool) -> Factors:
    x, s, size = _gram_and_size(x)
    shrink = size.rsqrt()  # no singular value of shrink * X exceeds 1
    s = s * shrink.square()
    with scope("Newton's iteration", repeats=iterations):
        if iterations < 2:
            return None, _one_step(x * shrink, s) if iterations else x * shrink
        at_once = MOST_STEPS_ON_S if wide else 2
        b = _steps(s, min(at_once, iterations)) * shrink
        for done in range(at_once, iterations, at_once):
            x = symmetric_times(b, x)
            if iterations - done == 1:
                return None, _one_step(x, gram(x))
            b = _steps(gram(x), min(at_once, iterations - done))
        return b, x


def _one_step(x: Tensor, s: Tensor, commuting: bool = False) -> Tensor:
    """3/2 X - 1/2 S X."""
    return symmetric_times(s, x, alpha=-1 / 2, addend=x, beta=3 / 2, commuting=commuting)


def _steps(s: Tensor, count: int) -> Tensor:
    """The B for which two or more steps give B X. It is a polynomial in S."""
    # For two steps B is a quartic. Completing the square twice leaves only squares, at half a product each:
    #     P = 1/4 S^2 - 9/8 S + 27/32 I,    B = P^2 - 69/128 S + 1575/1024 I
    p = squared(s, alpha=1 / 4, addend=s, beta=-9 / 8, shift=27 / 32)
    b = squared(p, addend=s, beta=-69 / 128, shift=1575 / 1024)
    if count == 2:
        return b
    s = symmetric_times(squared(b), s, commuting=True)  # (B X) (B X)^T
    return _one_step(b, s, commuting=True) if count == 3 else symmetric_times(_steps(s, count - 2), b, commuting=True)


def _multiplied(b: Tensor | None, x: Tensor) -> Tensor:
    return x if b is None else symmetric_times(b, x)


def _gram_and_size(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """X, rescaled if need be, its S, and the Frobenius norm of that."""
    matrix = x.ndim - 2, x.ndim - 1
    s = gram(x)
    size = euclidean_length(s, matrix, keepdim=True)
    if all(1 / SAFE_SIZE < value < SAFE_SIZE for value in size._array.ravel().tolist()):
        return x, s, size
    # The result does not depend on X's scale, so any constant will do to bring the squares into range.
    largest = x.detach().abs().amax(matrix, keepdim=True)
    x = x / largest.masked_fill(largest == 0, 1)
    s = gram(x)
    return x, s, euclidean_length(s, matrix, keepdim=True).clamp(min=0.5)  # it is at least 1, unless X is 0


def check_settings(z: Tensor, iterations: int, groups: int) -> None:
    expect_float("orthogonalize", z)
    if z.ndim < 2:
        raise RuntimeError(f"orthogonalize needs at least 2 dimensions, but got shape {z.shape}")
    if operator.index(iterations) < 0:
        raise ValueError(f"iterations cannot be negative, but got {iterations}")
    if operator.index(groups) < 1 or len(z) % groups:
        raise ValueError(f"{len(z)} rows cannot be divided into {groups} equal groups")
