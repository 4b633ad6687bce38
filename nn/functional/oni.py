"""Orthogonalization by Newton's iteration (Huang et al., CVPR 2020), composed of differentiable ops."""

import operator

from tinygrad_oni import Tensor, backend
from tinygrad_oni.ops.arguments import expect_float
from tinygrad_oni.ops.creation import eye
from tinygrad_oni.ops.matmul import gram
from tinygrad_oni.ops.reductions import euclidean_length
from tinygrad_oni.tensor import wrap

__all__ = ["orthogonalize"]

# Rounding errors in S grow with every step that does not recompute it from X.
MOST_STEPS_PER_GRAM = 6


def orthogonalize(z: Tensor, iterations: int = 5, *, center: bool | None = None, groups: int = 1) -> Tensor:
    """Drive the singular values of z towards 1, and keep its singular vectors.

    z has one row per output, and its other dimensions count as one. With `groups`, each block of rows
    is treated alone. `center` first subtracts each row's mean. That costs a rank unless there are
    fewer rows than columns, so by default it is done only then.
    """
    check_settings(z, iterations, groups)
    rows, columns = len(z) // groups, z.shape[1:].numel()
    if not z.numel():
        return z.clone()
    x = z if groups == 1 and z.ndim == 2 else z.reshape((groups, rows, columns) if groups > 1 else (rows, columns))
    if rows < columns if center is None else center:
        x = x - x.mean(-1, keepdim=True)
    x = x / _largest_magnitude(x)  # changes nothing in the result, but keeps x @ x.T in range
    w = _newton(x, iterations) if rows <= columns else _newton(x.mT, iterations).mT.contiguous()
    return w if w.shape == z.shape else w.reshape(z.shape)


def _newton(x: Tensor, iterations: int) -> Tensor:
    """X <- (3/2 I - 1/2 S) X with S = X X^T, from a start at which no singular value exceeds 1."""
    s = gram(x)
    bound = euclidean_length(s, (s.ndim - 2, s.ndim - 1), keepdim=True).clamp(min=0.5)  # at least 1, unless x is 0
    x, s = x / bound.sqrt(), s / bound
    # Steps can be taken on S alone, which is cheaper than updating X if X is much wider.
    at_once = MOST_STEPS_PER_GRAM if x.shape[-1] >= 1.75 * x.shape[-2] else 2
    for done in range(0, iterations, at_once):
        x = _newton_factor(gram(x) if done else s, min(at_once, iterations - done)) @ x
    return x


def _newton_factor(s: Tensor, steps: int) -> Tensor:
    """The matrix B for which that many steps give B X. It is a polynomial in S, so it is symmetric."""
    identity = eye(s.shape[-1], dtype=s.dtype)
    if steps == 1:
        return (1.5 * identity).sub(s, alpha=0.5)
    if steps == 2:
        # With M = 3/2 I - 1/2 S, two steps are M^4 - 3/2 M^3 + 3/2 M. Completing the square twice
        # leaves only squares of symmetric matrices, and each costs half a product.
        n = (9 / 8 * identity).sub(s, alpha=0.5)
        return gram(gram(n, shift=-27 / 64), shift=333 / 1024).add(n, alpha=69 / 64)
    b = _newton_factor(s, 2)
    return _newton_factor(gram(b) @ s, steps - 2) @ b


def _largest_magnitude(x: Tensor) -> Tensor:
    """Of each matrix, outside the graph, and 1 for a zero matrix."""
    largest = backend.reduce(backend.LARGEST_MAGNITUDE, x._array, (x.ndim - 2, x.ndim - 1))
    return wrap(largest + (largest == 0))


def check_settings(z: Tensor, iterations: int, groups: int) -> None:
    expect_float("orthogonalize", z)
    if z.ndim < 2:
        raise RuntimeError(f"orthogonalize needs at least 2 dimensions, but got shape {z.shape}")
    if operator.index(iterations) < 0:
        raise ValueError(f"iterations cannot be negative, but got {iterations}")
    if operator.index(groups) < 1 or len(z) % groups:
        raise ValueError(f"{len(z)} rows cannot be divided into {groups} equal groups")
