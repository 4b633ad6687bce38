"""Arrays in, arrays out. The engine above reaches hardware only through these names."""

from .cpu.buffers import empty
from .cpu.convolution import convolve, convolve_transposed, weight_gradient
from .cpu.copies import assign, copy, copy_with_strides, expand, full, restride, row_major, row_major_copy, same_view
from .cpu.elementwise import add_into, apply, evaluate, update
from .cpu.gather import add_at, check_range, sum_into, take
from .cpu.images import for_convolution
from .cpu.pooling import max_pool, max_pool_transposed, sum_pool, sum_pool_transposed
from .cpu.products import for_many_products, matmul
from .cpu.reductions import deviation, reduce, running_sum
from .cpu.rows import evaluate_rows
from .cpu.spectra import eigenvalue_range
from .cpu.threads import get_num_threads, set_num_threads
from .quiet import quietly
from .shapes import Distinct, Window, Windows, broadcast_shape, inverse_order, is_distinct
from .types import (
    DOT,
    GENERAL,
    LARGEST,
    PER_COLUMN,
    PER_ROW,
    PLUS_TRANSPOSE,
    SMALLEST,
    SUM,
    SYMMETRIC,
    WHOLE,
    Formula,
    RowFormula,
)

__all__ = [
    "DOT",
    "GENERAL",
    "LARGEST",
    "PER_COLUMN",
    "PER_ROW",
    "PLUS_TRANSPOSE",
    "SMALLEST",
    "SUM",
    "SYMMETRIC",
    "WHOLE",
    "Distinct",
    "Formula",
    "RowFormula",
    "Window",
    "Windows",
    "add_at",
    "add_into",
    "apply",
    "assign",
    "broadcast_shape",
    "check_range",
    "convolve",
    "convolve_transposed",
    "copy",
    "copy_with_strides",
    "deviation", "eigenvalue_range",
    "empty",
    "evaluate",
    "evaluate_rows",
    "expand",
    "for_convolution",
    "for_many_products",
    "full",
    "get_num_threads",
    "inverse_order",
    "is_distinct",
    "matmul",
    "max_pool",
    "max_pool_transposed",
    "quietly",
    "reduce",
    "restride",
    "row_major",
    "row_major_copy",
    "running_sum",
    "same_view",
    "set_num_threads",
    "sum_into",
    "sum_pool",
    "sum_pool_transposed",
    "take",
    "update",
    "weight_gradient",
]  # fmt: skip
