"""Matrix products."""

import math

import numpy as np

from ..types import Array, DType, Shape
from .buffers import empty
from .copies import SMALLEST_TRANSPOSED, expand, row_major
from .elementwise import apply, broadcast_shape
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

# NumPy does a product this small at once, with nothing to compile, and without waking its own threads.
SMALLEST_COMPILED = 512

_matmul = Kernels("matmul", "matmul")
_gram = Kernels("matmul", "gram")
_plus_transpose = Kernels("transpose", "plus_transpose")


def _stacked(array: Array, batch: Shape) -> Array:
    """One batch axis, or none where a single matrix serves the whole batch."""
    if array.ndim <= 2:
        return array
    return expand(array, batch + array.shape[-2:]).reshape(math.prod(batch), *array.shape[-2:])


def matmul(
    a: Array, b: Array, addend: Array | None = None, alpha: float = 1.0, beta: float = 1.0, out: Array | None = None
) -> Array:
    """alpha a @ b + beta addend, for matrices of one dtype whose batch axes broadcast.

    `out` is None or the addend, if that is row-major and of the result's shape.
    """
    a_shape, b_shape, dtype = a.shape, b.shape, a.dtype
    rows, depth, columns = a_shape[-2], a_shape[-1], b_shape[-1]
    if depth != b_shape[-2]:
        raise RuntimeError(f"shapes {a_shape} and {b_shape} cannot be multiplied: {depth} is not {b_shape[-2]}")
    batch = broadcast_shape(a_shape[:-2], b_shape[:-2]) if len(a_shape) + len(b_shape) > 4 else ()
    shape = (*batch, rows, columns)
    if b.dtype != dtype:
        raise RuntimeError(f"a matrix product needs operands of one dtype, but got {dtype} and {b.dtype}")
    if addend is not None:
        addend = _checked_addend(addend, shape, dtype)
    if out is None:
        out = empty(shape, dtype)
    if out.size * depth < SMALLEST_COMPILED or dtype not in KERNEL_DTYPES:
        return QUIET.copy().run(_matmul_with_numpy, a, b, addend, alpha, beta, out)
    target = out
    if batch:
        a, b, target = _stacked(a, batch), _stacked(b, batch), out.reshape(-1, rows, columns)
        addend = None if addend is None else _stacked(addend, batch)
    team = current_team()
    _matmul[dtype](team.board, team.scratch.memory, a, b, addend, target, alpha, beta)
    return out


def _checked_addend(addend: Array, shape: Shape, dtype: DType) -> Array:
    """The addend with whole, dense rows."""
    own = addend.shape
    if addend.dtype != dtype or (own != shape[-len(own) :] and broadcast_shape(own, shape) != shape):
        raise RuntimeError(f"cannot add {addend.dtype} of shape {own} to a {dtype} product of shape {shape}")
    if own and own[-1] == shape[-1] and addend.strides[-1] == dtype.itemsize:
        return addend
    return row_major(expand(addend, own[:-1] + shape[-1:]))


def _matmul_with_numpy(a: Array, b: Array, addend: Array | None, alpha: float, beta: float, out: Array) -> Array:
    product = a @ b if alpha == 1 else alpha * (a @ b)
    out[...] = product if addend is None else product + (addend if beta == 1 else beta * addend)
    return out


def gram(x: Array, alpha: float, addend: Array | None, beta: float, shift: float) -> Array:
    """alpha x @ x.mT + beta addend + shift I, for floats and a symmetric addend. Half is computed, and mirrored."""
    order, dtype = x.shape[-2], x.dtype
    out = target = empty((*x.shape[:-1], order), dtype)
    if addend is not None:
        addend = _checked_addend(addend, out.shape, dtype)
    if not x.size:
        return apply(np.add, matmul(x, x.mT, addend, alpha, beta), shift * np.eye(order, dtype=dtype))
    if x.ndim > 2:
        batch = x.shape[:-2]
        x, target = _stacked(x, batch), out.reshape(-1, order, order)
        addend = None if addend is None else _stacked(addend, batch)
    team = current_team()
    _gram[dtype](team.board, team.scratch.memory, x, addend, target, alpha, beta, shift)
    return out


def plus_transpose(x: Array) -> Array:
    """x + x.mT, for square float matrices."""
    if x.size < SMALLEST_TRANSPOSED:
        return apply(np.add, x, x.mT)
    out = empty(x.shape, x.dtype)
    _plus_transpose[x.dtype](current_team().board, row_major(x), out.reshape(-1, *x.shape[-2:]))
    return out
