"""Bounds on the eigenvalues of symmetric matrices, from a few steps of Lanczos's method.

The steps build polynomials p_j with |p_j(S) v| = 1 for the first vector v. So where v has the component c along
an eigenvector, the squares of the p_j at its eigenvalue add up to at most 1 / c^2, and beyond the Ritz values they
grow quickly (van Dorsselaer, Hochstenbach and van der Vorst, SIAM J. Matrix Anal. Appl. 22, 2001).
"""

import math

from .compiler import jit, kernel
from .llvm.memory import Array, Pointer, WordArray
from .llvm.simd import filled, lanes, load, store
from .llvm.tile import Matrix
from .matmul import row_times_columns
from .product import null_matrix
from .reduce import add_product, lane_sum
from .team import share, threaded

BISECTIONS = 24


@jit
def _dot(a: Pointer, b: Pointer, size: int) -> float:
    total = filled(a, 0.0)
    for k in range(0, size, lanes(a)):
        total = add_product(total, load(a + k, size - k), load(b + k, size - k))
    return lane_sum(total)


@jit
def _add_multiple(target: Pointer, factor: float, source: Pointer, size: int) -> None:
    for k in range(0, size, lanes(target)):
        left = size - k
        store(target + k, add_product(load(target + k, left), filled(target, factor), load(source + k, left)), left)


@jit
def _normalize(vector: Pointer, size: int) -> float:
    length = math.sqrt(_dot(vector, vector, size))
    inverse = 1 / length if length > 0 else 0.0
    for k in range(size):
        vector[k] *= inverse
    return length


@jit
def _tridiagonalize(s: Pointer, size: int, basis: Pointer, steps: int, diagonal: Pointer, beside: Pointer) -> int:
    """Returns the number of steps taken. The basis starts with the first vector."""
    _normalize(basis, size)
    for j in range(steps):
        latest, new = basis + j * size, basis + (j + 1) * size
        row_times_columns(size, size, latest, Matrix(s, 1 + 0 * size, size), new, null_matrix(s).data, 1.0, 0.0)
        diagonal[j] = _dot(new, latest, size)
        _add_multiple(new, -diagonal[j], latest, size)
        if j:
            _add_multiple(new, -beside[j - 1], latest + -size, size)
        for i in range(j + 1):  # or rounding would bring outliers back, to be found again and again
            _add_multiple(new, -_dot(new, basis + i * size, size), basis + i * size, size)
        beside[j] = _normalize(new, size)
        if not beside[j] > 0:
            return j + 1
    return steps


@jit
def _edge(diagonal: Pointer, beside: Pointer, steps: int, far: float, least_sum: float) -> float:
    """The point towards `far` from which all Ritz values lie on one side, and the squares add up to `least_sum`."""
    near = 1.0 * diagonal[0]
    side = 1.0 if far > near else -1.0
    for _ in range(BISECTIONS):
        point, value, total, pull, outside = (near + far) / 2, 1.0, 1.0, 0.0, True
        for j in range(steps):
            pivot = side * (point - diagonal[j]) - pull
            outside &= pivot > 0
            value *= pivot / beside[j]
            total += value * value
            pull = 1.0 * beside[j] * beside[j] / pivot
        near, far = (near, point) if outside and total >= least_sum else (point, far)
    return far


@threaded
def _bounds_part(part: int, parts: int, s: Array, start: Array, memory: Array, out: Array, least_sum: float) -> None:
    (first, last), size, steps = share(s.shape[0], 1, part, parts), s.shape[1], memory.shape[1] - 3
    diagonal = memory.data + part * memory.shape[1] * size
    beside, basis = diagonal + size, diagonal + 2 * size
    for number in range(first, last):
        matrix, trace, found = s.data + number * size * size, 0.0, out.data + 3 * number
        for k in range(size):
            trace += matrix[k * size + k]
            basis[k] = start.data[k] if matrix[k * size + k] else 0
        taken = _tridiagonalize(matrix, size, basis, steps, diagonal, beside)
        found[0], found[1] = _edge(diagonal, beside, taken, 0.0, least_sum), _edge(diagonal, beside, taken, 0.0, 0.0)
        found[2] = _edge(diagonal, beside, taken, trace, least_sum)


@kernel()
def bounds(board: WordArray, s: Array, start: Array, memory: Array, out: Array, least_sum: float) -> None:
    """For a dense stack of matrices. `memory` is (threads, steps + 3, size), and `out` has three values for each."""
    _bounds_part(board, min(memory.shape[0], s.shape[0]), (s, start, memory, out, least_sum))
