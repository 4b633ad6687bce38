"""Matrix products."""

import math

import numpy as np

from .. import backend
from ..autograd.deferred import Deferred
from ..autograd.mode import state
from ..autograd.record import Input, identity, record
from ..backend.types import Array
from ..tensor import Tensor
from .arguments import expect_tensors
from .arithmetic import mul
from .casting import Operand, as_operand
from .in_place import in_place
from .pointwise import zero
from .reductions import dot_over
from .registry import method
from .views import reshape, squeeze, unsqueeze

__all__ = ["addmm", "baddbmm", "bmm", "dot", "matmul", "mm", "mv", "outer"]


def product(
    a: Tensor,
    b: Tensor,
    flip_a: bool = False,
    flip_b: bool = False,
    alpha: float = 1.0,
    addend: Tensor | None = None,
    beta: float = 1.0,
    symmetric: bool = False,
) -> Tensor:
    """alpha A @ B + beta addend, where A is a or, with `flip_a`, its transpose, and B likewise.

    `symmetric` promises that the result is, which halves the work.
    """
    left, right = a._array, b._array
    result = backend.matmul(
        left.mT if flip_a else left,
        right.mT if flip_b else right,
        addend._array if addend is not None and beta else None,
        alpha,
        beta,
        shift=0.0 if symmetric else None,
    )
    form = flip_a, flip_b, alpha, left.ndim == right.ndim == 2 or left.shape[:-2] == right.shape[:-2]
    return record("matmul", result, _addend_edge(addend, beta, result), (a, _left_grad, b, form), (b, _right_grad, a, form))


def _addend_edge(addend: Tensor | None, beta: float, result: Array) -> Input:
    if addend is None or beta == 1:
        return addend, identity
    return (addend, _scaled_grad if addend._array.shape == result.shape else mul, beta) if beta else (addend, zero)


class _Scaled(Deferred):
    __slots__ = ("array", "factor")

    def __init__(self, array: Array, factor: float) -> None:
        self.array, self.factor = array, factor

    def add_to(self, total: Array | None) -> Array:
        if total is None:
            return backend.apply(np.multiply, self.array, self.factor)
        _add_scaled.update((total,), self.array, (self.factor,))
        return total


_add_scaled = backend.Formula(lambda xp, total, x, factor: total + factor * x)


def _scaled_grad(grad: Tensor, factor: float) -> Tensor | Deferred:
    return mul(grad, factor) if state.recording else _Scaled(grad._array, float(factor))


class _Product(Deferred):
    """A product that the kernel adds to the running gradient as it goes."""

    __slots__ = ("a", "alpha", "b", "plus_transpose")

    def __init__(self, a: Array, b: Array, alpha: float, plus_transpose: bool = False) -> None:
        self.a, self.b, self.alpha, self.plus_transpose = a, b, alpha, plus_transpose

    def add_to(self, total: Array | None) -> Array:
        return backend.matmul(self.a, self.b, total, self.alpha, overwrite=True, plus_transpose=self.plus_transpose)


def _gradient(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, alpha: float, same_batch: bool) -> Tensor | Deferred:
    if state.recording or not same_batch:
        return product(a, b, flip_a, flip_b, alpha)
    return _Product(a._array.mT if flip_a else a._array, b._array.mT if flip_b else b._array, alpha)


def _left_grad(grad: Tensor, b: Tensor, form: tuple[bool, bool, float, bool]) -> Tensor | Deferred:
    flip_a, flip_b, alpha, same_batch = form
    if flip_a:
        return _gradient(b, grad, flip_b, True, alpha, same_batch)
    return _gradient(grad, b, False, not flip_b, alpha, same_batch)


def _right_grad(grad: Tensor, a: Tensor, form: tuple[bool, bool, float, bool]) -> Tensor | Deferred:
    flip_a, flip_b, alpha, same_batch = form
    if flip_b:
        return _gradient(grad, a, True, flip_a, alpha, same_batch)
    return _gradient(a, grad, not flip_a, False, alpha, same_batch)


def gram(x: Tensor, alpha: float = 1.0, addend: Tensor | None = None, beta: float = 1.0, shift: float = 0.0) -> Tensor:
    """alpha x @ x.mT + beta addend + shift I, for a symmetric addend. Symmetry halves the work, both ways."""
    array = x._array
    result = backend.matmul(array, array.mT, None if addend is None else addend._array, alpha, beta, shift=shift)
    return record("gram", result, _addend_edge(addend, beta, result), (x, _gram_grad, x, alpha))


def _gram_grad(grad: Tensor, x: Tensor, alpha: float) -> Tensor | Deferred:
    if state.recording:
        return product(grad + grad.mT, x, alpha=alpha)
    return _Product(grad._array, x._array, alpha, plus_transpose=True)


def rows_times_matrix(x: Tensor, matrix: Tensor, flip: bool, addend: Tensor | None = None) -> Tensor:
    """One large product for all of x's leading dimensions, in place of a batch of small ones."""
    shape = x._array.shape
    if len(shape) == 2:
        return product(x, matrix, False, flip, 1.0, addend)
    if not shape or shape[-1] != matrix._array.shape[flip]:
        raise RuntimeError(f"shapes {shape} and {matrix.shape[:: -1 if flip else 1]} cannot be multiplied")
    result = product(reshape(x, (math.prod(shape[:-1]), shape[-1])), matrix, False, flip, 1.0, addend)
    return reshape(result, (*shape[:-1], result._array.shape[1]))


@method("matmul", "__matmul__")
def matmul(input: Operand, other: Operand) -> Tensor:
    """The matrix product. Vectors count as a row on the left and a column on the right, and batches broadcast."""
    if isinstance(input, Tensor) and isinstance(other, Tensor) and input._array.ndim == other._array.ndim >= 2:
        return product(input, other)
    a, b = as_operand(input), as_operand(other)
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a._array.ndim and b._array.ndim):
        raise RuntimeError("both operands of matmul need at least one dimension: use * to multiply by a number")
    if b._array.ndim == 1:
        return squeeze(matmul(a, unsqueeze(b, 1)), -1)
    if b._array.ndim == 2:
        return rows_times_matrix(a, b, flip=False)
    return squeeze(product(unsqueeze(a, 0), b), -2) if a.ndim == 1 else product(a, b)


@method("__rmatmul__")
def _reflected_matmul(self: Tensor, other: Operand) -> Tensor:
    return matmul(other, self)


def _check_ranks(name: str, a: Tensor, b: Tensor, *ranks: int) -> None:
    expect_tensors(name, a, b)
    if (a.ndim, b.ndim) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(f"{name} needs tensors of {ranks[0]} and {ranks[1]} dimensions, but got {a.shape} and {b.shape}")


@method()
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("mm", input, mat2, 2, 2)
    return matmul(input, mat2)


@method()
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("bmm", input, mat2, 3, 3)
    return matmul(input, mat2)


@method()
def mv(input: Tensor, vec: Tensor) -> Tensor:
    _check_ranks("mv", input, vec, 2, 1)
    return matmul(input, vec)


@method()
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    _check_ranks("dot", input, tensor, 1, 1)
    if (input.shape, input.dtype) != (tensor.shape, tensor.dtype):
        raise RuntimeError(f"dot needs equal vectors, but got {input.dtype} {input.shape} and {tensor.dtype} {tensor.shape}")
    return dot_over(input, tensor, (0,), ())


@method()
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _check_ranks("outer", input, vec2, 1, 1)
    return unsqueeze(input, 1) * vec2


@in_place()
@method()
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2."""
    _check_ranks("addmm", mat1, mat2, 2, 2)
    return product(mat1, mat2, False, False, alpha, input, beta)


@in_place()
@method()
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    _check_ranks("baddbmm", batch1, batch2, 3, 3)
    return product(batch1, batch2, False, False, alpha, input, beta)
