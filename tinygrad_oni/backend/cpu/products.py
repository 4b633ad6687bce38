"""Matrix products."""

import math

import numpy as np

from ..shapes import product_shape
from ..types import GENERAL, PLUS_TRANSPOSE, NDArray, Shape
from .buffers import CACHE_LINE, empty
from .copies import copy_matrices, expand, row_major
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

# NumPy does a product this small at once, with nothing to compile, and without waking its own threads.
SMALLEST_COMPILED = 512

_matmul = Kernels("matmul", "matmul")


def matmul(
    a: NDArray,
    b: NDArray,
    addend: NDArray | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    form: int = GENERAL,
    shift: float = 0.0,
    overwrite: bool = False,
) -> NDArray:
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


def _stacked(array: NDArray, shape: Shape) -> NDArray:
    """The array broadcast to `shape`, with two batch axes, since attention's heads could not merge without a copy."""
    array = array if array.shape == shape else expand(array, shape)
    return array.reshape(math.prod(shape[:-3]), *(1, *shape)[-3:])


def _general_matmul(
    a: NDArray, b: NDArray, addend: NDArray | None, alpha: float, beta: float, form: int, shift: float
) -> NDArray:
    shape, dtype = product_shape(a, b, addend), a.dtype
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


def for_many_products(b: NDArray) -> NDArray:
    """The same matrix, laid out so that products can read it where it lies when it is their right operand."""
    lines = -(-b.shape[1] * b.itemsize // CACHE_LINE) | 1  # an odd number spreads the rows over the cache's sets
    copy = empty((len(b), lines * CACHE_LINE // b.itemsize), b.dtype)[:, : b.shape[1]]
    if b.size and b.dtype in KERNEL_DTYPES:
        copy_matrices[b.dtype](current_team().board, b[None], copy[None])
        return copy
    return b
