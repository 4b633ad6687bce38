"""Matrix products."""

import math

import numpy as np

from ..types import Array, DType, Shape
from .buffers import empty
from .copies import expand, row_major
from .elementwise import broadcast_shape
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

# NumPy does a product this small at once, with nothing to compile, and without waking its own threads.
SMALLEST_COMPILED = 512

_matmul = Kernels("matmul", "matmul")
_symmetric_matmul = Kernels("matmul", "symmetric_matmul")


def _stacked(array: Array, batch: Shape) -> Array:
    """One batch axis, or none where a single matrix serves the whole batch."""
    if array.ndim <= 2:
        return array
    return expand(array, batch + array.shape[-2:]).reshape(math.prod(batch), *array.shape[-2:])


def matmul(
    a: Array,
    b: Array,
    addend: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    overwrite: bool = False,
    plus_transpose: bool = False,
    shift: float | None = None,
) -> Array:
    """alpha a @ b + beta addend, for matrices of one dtype whose batch axes broadcast.

    `overwrite` allows the result to take the addend's place. `plus_transpose` multiplies by a + a.mT.
    A `shift` promises that the result is symmetric, so that half of it is mirrored, and is added to its diagonal.
    """
    a_shape, b_shape, dtype = a.shape, b.shape, a.dtype
    rows, depth, columns = a_shape[-2], a_shape[-1], b_shape[-1]
    if depth != b_shape[-2]:
        raise RuntimeError(f"shapes {a_shape} and {b_shape} cannot be multiplied: {depth} is not {b_shape[-2]}")
    batch = broadcast_shape(a_shape[:-2], b_shape[:-2]) if len(a_shape) + len(b_shape) > 4 else ()
    shape = (*batch, rows, columns)
    if b.dtype != dtype:
        raise RuntimeError(f"a matrix product needs operands of one dtype, but got {dtype} and {b.dtype}")
    if (plus_transpose and rows != depth) or (shift is not None and rows != columns):
        raise RuntimeError(f"shapes {a_shape} and {b_shape} are not square where symmetry needs them to be")
    if addend is None:
        out = empty(shape, dtype)
    else:
        addend = _checked_addend(addend, shape, dtype)
        out = addend if overwrite and addend.shape == shape and addend.flags.c_contiguous else empty(shape, dtype)
    if out.size * depth < SMALLEST_COMPILED or dtype not in KERNEL_DTYPES:
        return QUIET.copy().run(_matmul_with_numpy, a, b, addend, alpha, beta, out, plus_transpose, shift)
    target = out
    if batch:
        a, b, target = _stacked(a, batch), _stacked(b, batch), out.reshape(-1, rows, columns)
        addend = None if addend is None else _stacked(addend, batch)
    team = current_team()
    if plus_transpose:
        a = row_major(a)
        _matmul[dtype](team.board, team.scratch.memory, a, a.mT, b, addend, target, alpha, beta)
    elif shift is None:
        _matmul[dtype](team.board, team.scratch.memory, a, None, b, addend, target, alpha, beta)
    else:
        _symmetric_matmul[dtype](team.board, team.scratch.memory, a, b, addend, target, alpha, beta, shift)
    return out


def _checked_addend(addend: Array, shape: Shape, dtype: DType) -> Array:
    """The addend with whole, dense rows."""
    own = addend.shape
    if addend.dtype != dtype or (own != shape[-len(own) :] and broadcast_shape(own, shape) != shape):
        raise RuntimeError(f"cannot add {addend.dtype} of shape {own} to a {dtype} product of shape {shape}")
    if own and own[-1] == shape[-1] and addend.strides[-1] == dtype.itemsize:
        return addend
    return row_major(expand(addend, own[:-1] + shape[-1:]))


def _matmul_with_numpy(
    a: Array, b: Array, addend: Array | None, alpha: float, beta: float, out: Array, plus_transpose: bool, shift: float | None
) -> Array:
    product = (a + a.mT if plus_transpose else a) @ b
    product = product if alpha == 1 else alpha * product
    out[...] = product if addend is None else product + (addend if beta == 1 else beta * addend)
    if shift:
        out += shift * np.eye(out.shape[-1], dtype=out.dtype)
    return out
