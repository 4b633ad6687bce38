"""Where the eigenvalues of Gram matrices lie."""

import functools
import math

import numpy as np

from ..types import DType, NDArray
from .buffers import empty
from .copies import row_major
from .loader import Kernels
from .quiet import quietly
from .threads import current_team

LANCZOS_STEPS = 32  # up to this size, all eigenvalues are found as quickly
RISK = 1e-4  # the chance that the first vector is so nearly orthogonal to an eigenvector that a bound is a little off

_bounds = Kernels("lanczos", "bounds")


@functools.lru_cache(maxsize=64)
def _first_vector(size: int, dtype: DType) -> NDArray:
    return np.random.default_rng(0).standard_normal(size).astype(dtype)


def eigenvalue_range(s: NDArray) -> NDArray:
    size = s.shape[-1]
    stack = row_major(s).reshape(math.prod(s.shape[:-2]), size, size)
    if size <= LANCZOS_STEPS:
        found = quietly(_exact_range, stack)
    else:
        found, team = empty((len(stack), 3), s.dtype), current_team()
        memory = empty((team.size, LANCZOS_STEPS + 3, size), s.dtype)
        _bounds[s.dtype](team.board, stack, _first_vector(size, s.dtype), memory, found, size / RISK**2)
    return found.reshape(*s.shape[:-2], 3)


def _exact_range(stack: NDArray) -> NDArray:
    matrices = stack.astype(float)
    diagonal = np.einsum("nii->ni", matrices)
    finite = np.isfinite(diagonal.sum(1))
    matrices[~finite] = 0
    diagonal += (diagonal == 0) * diagonal.max(1, keepdims=True)
    found: NDArray = np.where(finite[:, None], np.linalg.eigvalsh(matrices)[:, [0, 0, -1]], np.inf).astype(stack.dtype)
    return found
