"""Matrix products."""

import math

from .. import backend
from ..autograd.mode import state
from ..autograd.record import Deferred, Input, identity, record
from ..backend.types import Array, Shape
from ..registry import method
from ..tensor import Tensor, wrap
from .arguments import expect_tensors, setting
from .arithmetic import mul
from .in_place import in_place
from .pointwise import zero
from .promotion import Operand, as_operand
from .reductions import dot_over
from .views import reshape, squeeze, unsqueeze

__all__ = ["addmm", "baddbmm", "bmm", "dot", "matmul", "mm", "mv", "outer"]


def product(
    a: Tensor,
    b: Tensor,
    addend: Tensor | None = None,
    *,
    flip_a: bool = False,
    flip_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Tensor:
    """alpha A @ B + beta addend, where A is a or, with `flip_a`, its transpose, and B likewise."""
    left = backend.swap_axes(a._array, -1, -2) if flip_a else a._array
    right = backend.swap_axes(b._array, -1, -2) if flip_b else b._array
    result = backend.matmul(left, right, addend._array if addend is not None and beta else None, alpha=alpha, beta=beta)
    if not state.recording:
        return wrap(result)
    is_matrix = result.ndim == 2
    same_batch = is_matrix or left.shape[:-2] == right.shape[:-2]
    is_bias = is_matrix and addend is not None and beta == 1 and addend._array.shape == (result.shape[1],)
    third = (addend, _bias_grad) if is_bias else addend_edge(addend, beta)
    first = a, _factor_grad, b, (True, flip_a, flip_b, alpha, same_batch)
    second = b, _factor_grad, a, (False, flip_b, flip_a, alpha, same_batch)
    return record("matmul", result, third, first, second)


def _bias_grad(grad: Tensor) -> Tensor:
    """The backward pass would find this sum too, but by a longer way."""
    return grad if state.recording else wrap(backend.sliced(backend.reduce(backend.SUM, grad._array, (0,)), (0,)))


def _factor_grad(grad: Tensor, other: Tensor, form: tuple[bool, bool, bool, float, bool]) -> Tensor | Deferred:
    """grad @ B^T for A, and A^T @ grad for B. For a factor that was flipped, the transpose of that."""
    is_left, flip, other_flip, alpha, same_batch = form
    if is_left != flip:
        a, flip_a, b, flip_b = grad, flip, other, other_flip == flip
    else:
        a, flip_a, b, flip_b = other, other_flip == flip, grad, flip
    if state.recording or not same_batch:
        return product(a, b, flip_a=flip_a, flip_b=flip_b, alpha=alpha)
    left = backend.swap_axes(a._array, -1, -2) if flip_a else a._array
    right = backend.swap_axes(b._array, -1, -2) if flip_b else b._array
    return Deferred(add_product, left, right, alpha, backend.GENERAL)


def add_product(left: Array, right: Array, alpha: float, form: int, total: Array | None) -> Array:
    """The kernel adds a product to the running gradient as it goes."""
    return backend.matmul(left, right, total, alpha=alpha, form=form, overwrite=True)


def addend_edge(addend: Tensor | None, beta: float) -> Input:
    if addend is None or beta == 1:
        return addend, identity
    return (addend, _scaled_grad, float(beta), addend._array.shape) if beta else (addend, zero)


def _scaled_grad(grad: Tensor, factor: float, shape: Shape) -> Tensor | Deferred:
    if state.recording or shape != grad._array.shape:
        return mul(grad, factor)
    return Deferred(_add_multiple, grad._array, factor)


_plus_multiple = backend.Formula(lambda xp, total, x, factor: total + factor * x)


def _add_multiple(array: Array, factor: float, total: Array | None) -> Array:
    if total is None:
        return backend.apply("multiply", array, factor)
    backend.update(_plus_multiple, (total,), (total, array), (factor,))
    return total


def rows_times_matrix(x: Tensor, matrix: Tensor, flip: bool, addend: Tensor | None = None) -> Tensor:
    """One large product for all of x's leading dimensions, in place of a batch of small ones."""
    shape = x._array.shape
    if len(shape) == 2:
        return product(x, matrix, addend, flip_b=flip)
    if not shape or shape[-1] != matrix._array.shape[flip]:
        raise RuntimeError(f"shapes {shape} and {matrix.shape[:: -1 if flip else 1]} cannot be multiplied")
    result = product(reshape(x, (math.prod(shape[:-1]), shape[-1])), matrix, addend, flip_b=flip)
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
        raise RuntimeError(
            f"{name} needs tensors of {ranks[0]} and {ranks[1]} dimensions, but got {a.shape} and {b.shape}"
        )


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
        raise RuntimeError(
            f"dot needs equal vectors, but got {input.dtype} {input.shape} and {tensor.dtype} {tensor.shape}"
        )
    return dot_over(input, tensor, (0,), ())


@method()
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _check_ranks("outer", input, vec2, 1, 1)
    return unsqueeze(input, 1) * vec2


@in_place(elementwise=False)
@method()
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2."""
    _check_ranks("addmm", mat1, mat2, 2, 2)
    return product(mat1, mat2, input, alpha=setting("alpha", alpha), beta=setting("beta", beta))


@in_place(elementwise=False)
@method()
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    _check_ranks("baddbmm", batch1, batch2, 3, 3)
    return product(batch1, batch2, input, alpha=setting("alpha", alpha), beta=setting("beta", beta))
