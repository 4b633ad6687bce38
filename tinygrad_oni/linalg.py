"""Linear algebra on batches of matrices."""

from .backend.types import LinAlgError
from .ops.decompositions import cholesky, det, eigh, eigvalsh, inv, matrix_power, qr, slogdet, solve, svd, svdvals
from .ops.matmul import matmul
from .ops.norms import any_norm as norm, matrix_norm, vector_norm
from .overrides import publish as _publish

__all__ = [
    "LinAlgError", "cholesky", "det", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm", "matrix_power", "norm",
    "qr", "slogdet", "solve", "svd", "svdvals", "vector_norm",
]  # fmt: skip

_publish(globals(), "tinygrad_oni.ops")
