"""Inverses, determinants and factorisations of batches of matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import backend
from ..autograd.record import OUTPUT, is_recorded, record, record_outputs
from ..backend.types import Array, Decomposition
from ..tensor import Tensor, wrap
from .arguments import expect_choice, expect_float
from .creation import eye, zeros_like
from .pieces import cat
from .triangles import diag_embed, diagonal, tril, triu


def _decomposed(name: Decomposition, a: Tensor, *arguments: Any, square: bool = True) -> tuple[Array, ...]:
    expect_float(f"linalg.{name}", a)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise RuntimeError(f"linalg.{name} needs {'square ' * square}matrices, but got shape {a.shape}")
    return backend.decompose(name, a._array, *arguments)


def _as_matrix(scalars: Tensor) -> Tensor:
    return scalars[..., None, None]


def _symmetric_part(x: Tensor) -> Tensor:
    return (x + x.mT) / 2


def inv(A: Tensor) -> Tensor:
    return record("inv", _decomposed("inv", A)[0], (A, lambda grad, out: -out.mT @ grad @ out.mT, OUTPUT))


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """X with A X = B or, unless `left`, X A = B. B may be one vector, or one for each matrix."""
    if not left:
        return solve(A.mT, B.mT).mT
    if B.ndim == 1 or (B.ndim == A.ndim - 1 and B.shape == A.shape[:-1]):
        return solve(A, B.unsqueeze(-1)).squeeze(-1)
    if B.ndim < 2 or A.shape[-1:] != B.shape[-2:-1] or A.dtype is not B.dtype:
        raise RuntimeError(f"cannot solve {A.dtype} matrices of shape {A.shape} for {B.dtype} of shape {B.shape}")
    backend.broadcast_shape(A.shape[:-2], B.shape[:-2])
    return record(
        "solve",
        _decomposed("solve", A, B._array)[0],
        (A, lambda grad, a, out: -solve(a.mT, grad) @ out.mT, A, OUTPUT),
        (B, lambda grad, a: solve(a.mT, grad), A),
    )


def det(A: Tensor) -> Tensor:
    return record("det", _decomposed("det", A)[0], (A, _det_grad, A, OUTPUT))


def _det_grad(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    if out.all():
        return _as_matrix(grad * out) * inv(a).mT
    # A singular matrix has no inverse, but its cofactors are still those of its SVD.
    u, s, vh = svd(a)
    others = s.unsqueeze(-2).masked_fill(eye(a.shape[-1], dtype=bool), 1).prod(-1)
    return _as_matrix(grad * (det(u) * det(vh)).detach()) * (u * others.unsqueeze(-2)) @ vh


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def slogdet(A: Tensor) -> SignAndLog:
    """The determinant's sign, and the logarithm of its size."""
    sign, logarithm = _decomposed("slogdet", A)
    return SignAndLog(wrap(sign), record("slogdet", logarithm, (A, lambda grad, a: _as_matrix(grad) * inv(a).mT, A)))


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L L^T = A or, with `upper`, its transpose."""
    if upper:
        return cholesky(A.mT).mT
    return record("cholesky", _decomposed("cholesky", A)[0], (A, _cholesky_grad, OUTPUT))


def _from_lower(x: Tensor) -> Tensor:
    """The symmetric matrix with x's lower triangle."""
    return tril(x) + tril(x, -1).mT


def _cholesky_grad(grad: Tensor, lower: Tensor) -> Tensor:
    return solve(lower.mT, solve(lower.mT, _from_lower(lower.mT @ grad) / 2).mT)


def _recorded(name: str, arrays: tuple[Array, ...], a: Tensor, rule: Callable[..., Tensor]) -> list[Tensor]:
    """`rule` gets each factor's gradient and then each factor."""
    factors = [wrap(array) for array in arrays]

    def gradient(grads: dict[int, Tensor], *saved: Tensor) -> list[Tensor]:
        return [rule(*[grads.get(place) for place in range(len(saved))], *saved)]

    record_outputs(name, factors, [a], gradient, *factors)
    return factors


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """Q with orthonormal columns, and upper triangular R. "complete" makes Q square, and "r" leaves it empty."""
    expect_choice("mode", mode, "reduced", "complete", "r")
    factors = _decomposed("qr", A, "complete" if mode == "complete" else "reduced", square=False)
    q, r = _recorded("qr", factors, A, _qr_grad)
    return QR(A.new_empty(0) if mode == "r" else q, r)


def _qr_grad(q_grad: Tensor | None, r_grad: Tensor | None, q: Tensor, r: Tensor) -> Tensor:
    rank, columns = r.shape[-2:]
    if rank > columns:
        raise RuntimeError("a complete QR of a tall matrix is not unique, so it has no gradient")
    q_grad, r_grad = zeros_like(q) if q_grad is None else q_grad, zeros_like(r) if r_grad is None else r_grad
    (square, rest), (square_grad, rest_grad) = (
        r.split([rank, columns - rank], -1),
        r_grad.split([rank, columns - rank], -1),
    )
    q_grad = q_grad + q @ rest @ rest_grad.mT
    core = q_grad + q @ _from_lower(square @ triu(square_grad).mT - q_grad.mT @ q)
    return cat([solve(square, core.mT).mT, q @ rest_grad], -1)


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]), and 0 on the diagonal."""
    on_diagonal = eye(values.shape[-1], dtype=bool)
    return (
        (values.unsqueeze(-2) - values.unsqueeze(-1))
        .masked_fill(on_diagonal, 1)
        .reciprocal()
        .masked_fill(on_diagonal, 0)
    )


class Eigensystem(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def eigh(A: Tensor, UPLO: str = "L") -> Eigensystem:
    """The rising eigenvalues and the eigenvector columns of the symmetric matrix in A's lower or upper triangle."""
    expect_choice("UPLO", UPLO, "L", "U")
    return Eigensystem(*_recorded("eigh", _decomposed("eigh", A, UPLO), A, _eigh_grad))


def _eigh_grad(values_grad: Tensor | None, vectors_grad: Tensor | None, values: Tensor, vectors: Tensor) -> Tensor:
    core = diag_embed(zeros_like(values) if values_grad is None else values_grad)
    if vectors_grad is not None:
        core = core + _symmetric_part(_inverse_gaps(values) * (vectors.mT @ vectors_grad))
    return vectors @ core @ vectors.mT


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    return eigh(A, UPLO).eigenvalues


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """A = U diag(S) Vh, with S falling. The columns that `full_matrices` adds are not unique, and pass no gradient."""
    return SVD(*_recorded("svd", _decomposed("svd", A, full_matrices, square=False), A, _svd_grad))


def _svd_grad(
    u_grad: Tensor | None, s_grad: Tensor | None, vh_grad: Tensor | None, u: Tensor, s: Tensor, vh: Tensor
) -> Tensor:
    rank = s.shape[-1]
    u, v, row = u[..., :rank], vh.mT[..., :rank], s.unsqueeze(-2)

    def through(own: Tensor, own_grad: Tensor, other: Tensor) -> Tensor:
        overlap = own.mT @ own_grad
        within = own @ (_inverse_gaps(s * s) * (overlap - overlap.mT) * row)
        return (within if own.shape[-2] == rank else within + (own_grad - own @ overlap) / row) @ other.mT

    total = (u * (zeros_like(s) if s_grad is None else s_grad).unsqueeze(-2)) @ v.mT
    if u_grad is not None:
        total = total + through(u, u_grad[..., :rank], v)
    return total if vh_grad is None else total + through(v, vh_grad.mT[..., :rank], u).mT


def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first."""
    return svd(A, full_matrices=False).S if is_recorded(A) else wrap(_decomposed("svdvals", A, square=False)[0])


def matrix_power(A: Tensor, n: int) -> Tensor:
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise RuntimeError(f"matrix_power needs square matrices, but got shape {A.shape}")
    if n <= 0:
        return matrix_power(inv(A), -n) if n else diag_embed(diagonal(A, 0, -2, -1) ** 0)
    if n == 1:
        return A.clone()
    half = matrix_power(A @ A, n // 2)
    return half @ A if n % 2 else half
