"""Matrix products."""

import math

import numpy as np

from ..types import Array, Shape
from .buffers import empty
from .copies import expand, row_major
from .elementwise import broadcast_shape
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

GENERAL, PLUS_TRANSPOSE, SYMMETRIC = range(3)
# NumPy does a product this small at once, with nothing to compile, and without waking its own threads.
SMALLEST_COMPILED = 512

_matmul = Kernels("matmul", "matmul")


def matmul(
    a: Array,
    b: Array,
    addend: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    form: int = GENERAL,
    shift: float = 0.0,
    overwrite: bool = False,
) -> Array:
    """alpha a @ b + beta addend, for matrices of one dtype whose batch axes broadcast.

    With PLUS_TRANSPOSE, a + a.mT takes the place of a. SYMMETRIC promises a symmetric result, so that half
    can be mirrored, and adds `shift` to its diagonal. `overwrite` lets the result replace an addend of its shape.
    """
    dtype, columns = a.dtype, b.shape[-1]
    if a.size * columns >= SMALLEST_COMPILED and a.ndim == b.ndim == 2 and dtype in KERNEL_DTYPES:
        out = (
            addend
            if overwrite and addend is not None and addend.flags.c_contiguous
            else empty((len(a), columns), dtype)
        )
        team = current_team()
        try:
            if _matmul[dtype](team.board, team.scratch.memory, a, b, addend, out, alpha, beta, form, shift):
                return out
        except TypeError:
            pass  # the general path names the dtypes
    return QUIET.copy().run(_general_matmul, a, b, addend, alpha, beta, form, shift)


def _result_shape(a: Array, b: Array, addend: Array | None) -> Shape:
    if a.shape[-1] != b.shape[-2]:
        raise RuntimeError(f"shapes {a.shape} and {b.shape} cannot be multiplied: {a.shape[-1]} is not {b.shape[-2]}")
    if a.dtype != b.dtype:
        raise RuntimeError(f"a matrix product needs operands of one dtype, but got {a.dtype} and {b.dtype}")
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if addend is not None and (addend.dtype != a.dtype or broadcast_shape(addend.shape, shape) != shape):
        raise RuntimeError(f"cannot add {addend.dtype} of shape {addend.shape} to a {a.dtype} product of shape {shape}")
    return shape


def _stacked(array: Array, shape: Shape) -> Array:
    """The array broadcast to `shape`, with one batch axis."""
    array = array if array.shape == shape else expand(array, shape)
    return array.reshape(math.prod(shape[:-2]), *shape[-2:])


def _general_matmul(
    a: Array, b: Array, addend: Array | None, alpha: float, beta: float, form: int, shift: float
) -> Array:
    shape, dtype = _result_shape(a, b, addend), a.dtype
    out = empty(shape, dtype)
    if out.size * a.shape[-1] < SMALLEST_COMPILED or dtype not in KERNEL_DTYPES:
        product = (a + a.mT if form == PLUS_TRANSPOSE else a) @ b
        product = product if alpha == 1 else alpha * product
        product = product + shift * np.eye(shape[-1], dtype=dtype) if shift else product
        out[...] = product if addend is None else product + (addend if beta == 1 else beta * addend)
        return out
    a = _stacked(row_major(a) if form == PLUS_TRANSPOSE else a, shape[:-2] + a.shape[-2:])
    b = _stacked(b, shape[:-2] + b.shape[-2:])
    if addend is not None:
        addend = _stacked(row_major(expand(addend, addend.shape[:-1] + shape[-1:])), shape)
    team = current_team()
    if not _matmul[dtype](
        team.board, team.scratch.memory, a, b, addend, _stacked(out, shape), alpha, beta, form, shift
    ):
        raise RuntimeError(f"shapes {a.shape} and {b.shape} are not square where symmetry needs them to be")
    return out
