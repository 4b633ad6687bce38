"""Products of symmetric matrices, which need half the arithmetic or no transposition.

The caller vouches for the symmetry. Gradients are right for changes that keep it.
"""

from .. import backend
from ..arrays import transposed
from ..autograd.mode import state
from ..autograd.record import Deferred, record
from ..backend.types import Array
from ..tensor import Tensor
from .matmul import add_product, addend_edge, product


def gram(x: Tensor) -> Tensor:
    """x @ x.mT."""
    return record(
        "gram", backend.matmul(x._array, transposed(x._array), form=backend.SYMMETRIC), (x, _gram_grad, x, 1.0)
    )


def squared(
    s: Tensor, alpha: float = 1.0, addend: Tensor | None = None, beta: float = 1.0, shift: float = 0.0
) -> Tensor:
    """alpha s @ s + beta addend + shift I, for a symmetric s and addend."""
    result = backend.matmul(
        s._array, s._array, _array_of(addend), alpha=alpha, beta=beta, form=backend.SYMMETRIC, shift=shift
    )
    return record("matrix_square", result, addend_edge(addend, beta), (s, _gram_grad, s, alpha))


def _gram_grad(grad: Tensor, x: Tensor, alpha: float) -> Tensor | Deferred:
    if state.recording:
        return product(grad + grad.mT, x, alpha=alpha)
    return Deferred(add_product, grad._array, x._array, alpha, backend.PLUS_TRANSPOSE)


def symmetric_times(
    s: Tensor, x: Tensor, alpha: float = 1.0, addend: Tensor | None = None, beta: float = 1.0, commuting: bool = False
) -> Tensor:
    """alpha s @ x + beta addend, for a symmetric s.

    If x and the addend are symmetric too, and x is `commuting` with s, half of the result is mirrored.
    """
    form = backend.SYMMETRIC if commuting else backend.GENERAL
    result = backend.matmul(s._array, x._array, _array_of(addend), alpha=alpha, beta=beta, form=form)
    return record(
        "matmul", result, addend_edge(addend, beta), (s, _s_grad, x, not commuting, alpha), (x, _x_grad, s, alpha)
    )


def _s_grad(grad: Tensor, x: Tensor, flip: bool, alpha: float) -> Tensor | Deferred:
    if state.recording:
        return product(grad, x, flip_b=True, alpha=alpha)
    return Deferred(add_product, grad._array, transposed(x._array) if flip else x._array, alpha, backend.GENERAL)


def _x_grad(grad: Tensor, s: Tensor, alpha: float) -> Tensor | Deferred:
    if state.recording:
        return product(s, grad, flip_a=True, alpha=alpha)
    return Deferred(add_product, s._array, grad._array, alpha, backend.GENERAL)


def _array_of(addend: Tensor | None) -> Array | None:
    return None if addend is None else addend._array
