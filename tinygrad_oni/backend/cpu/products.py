"""Matrix products."""

import math

import numpy as np

from ..types import Array, Shape
from .buffers import empty
from .copies import expand, row_major
from .elementwise import apply, broadcast_shape
from .loader import KERNEL_DTYPES, Kernels
from .quiet import quietly
from .threads import current_team

# NumPy does a product this small at once, with nothing to compile, and without waking its own threads.
SMALLEST_COMPILED = 2048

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

    `out` is row-major, and may be the addend.
    """
    a_shape, b_shape, dtype = a.shape, b.shape, a.dtype
    depth, shape = a_shape[-1], (a_shape[-2], b_shape[-1])
    if depth != b_shape[-2]:
        raise RuntimeError(f"shapes {a_shape} and {b_shape} cannot be multiplied: {depth} is not {b_shape[-2]}")
    batch = broadcast_shape(a_shape[:-2], b_shape[:-2]) if len(a_shape) + len(b_shape) > 4 else ()
    full_shape = batch + shape
    if b.dtype != dtype or (addend is not None and addend.dtype != dtype):
        kinds = " and ".join(str(x.dtype) for x in (a, b, addend) if x is not None)
        raise RuntimeError(f"a matrix product needs operands of one dtype, but got {kinds}")
    if addend is not None and addend.shape != shape[1:] and broadcast_shape(addend.shape, full_shape) != full_shape:
        raise RuntimeError(f"cannot add shape {addend.shape} to a product of shape {full_shape}")
    if out is None:
        out = empty(full_shape, dtype)
    elif out.shape != full_shape or out.dtype != dtype or not out.flags.c_contiguous:
        raise RuntimeError(f"a product of shape {full_shape} does not fit its output of shape {out.shape}")
    if out.size * depth < SMALLEST_COMPILED or dtype not in KERNEL_DTYPES:
        return quietly(_matmul_with_numpy, a, b, addend, alpha, beta, out)
    if addend is not None and (addend.shape[-1:] != shape[1:] or addend.strides[-1] != addend.itemsize):
        addend = row_major(expand(addend, addend.shape[:-1] + shape[1:]))
    target = out
    if batch:
        a, b, target = _stacked(a, batch), _stacked(b, batch), out.reshape(-1, *shape)
        addend = None if addend is None else _stacked(addend, batch)
    team = current_team()
    _matmul[dtype](team.board, team.scratch.memory, a, b, addend, target, alpha, beta)
    return out


def _matmul_with_numpy(a: Array, b: Array, addend: Array | None, alpha: float, beta: float, out: Array) -> Array:
    product = a @ b if alpha == 1 else alpha * (a @ b)
    out[...] = product if addend is None else product + (addend if beta == 1 else beta * addend)
    return out


def gram(x: Array, alpha: float, shift: float) -> Array:
    """alpha x @ x.mT + shift I, for floats. Half of it is computed, and mirrored."""
    order = x.shape[-2]
    if x.size * order < SMALLEST_COMPILED:
        return matmul(x, x.mT, np.eye(order, dtype=x.dtype), alpha, shift)
    out = target = empty((*x.shape[:-1], order), x.dtype)
    if x.ndim > 3:
        x, target = x.reshape(-1, *x.shape[-2:]), out.reshape(-1, order, order)
    team = current_team()
    _gram[x.dtype](team.board, team.scratch.memory, x, target, alpha, shift)
    return out


def plus_transpose(x: Array) -> Array:
    """x + x.mT, for square float matrices."""
    if x.size < SMALLEST_COMPILED:
        return apply(np.add, x, x.mT)
    out = empty(x.shape, x.dtype)
    _plus_transpose[x.dtype](current_team().board, row_major(x), out.reshape(-1, *x.shape[-2:]))
    return out
