"""Arrays in, arrays out. The engine above reaches hardware only through these names."""

from .cpu.buffers import empty, empty_like, inverse_order
from .cpu.convolution import convolve, convolve_transposed, max_pool, max_pool_transposed, weight_gradient
from .cpu.copies import assign, copy, expand, full, restride, row_major, row_major_copy
from .cpu.elementwise import Formula, add_into, apply, broadcast_shape
from .cpu.gather import Distinct, is_distinct, sum_into, take
from .cpu.products import GENERAL, PLUS_TRANSPOSE, SYMMETRIC, matmul
from .cpu.quiet import quietly
from .cpu.reductions import DOT, LARGEST, SMALLEST, SUM, reduce, running_sum, softmax
from .cpu.threads import get_num_threads, set_num_threads
from .cpu.windows import Window, Windows

__all__ = [
    "DOT",
    "GENERAL",
    "LARGEST",
    "PLUS_TRANSPOSE",
    "SMALLEST",
    "SUM",
    "SYMMETRIC",
    "Distinct",
    "Formula",
    "Window",
    "Windows",
    "add_into",
    "apply",
    "assign",
    "broadcast_shape",
    "convolve",
    "convolve_transposed",
    "copy",
    "empty",
    "empty_like",
    "expand",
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
    "set_num_threads",
    "softmax",
    "sum_into",
    "take",
    "weight_gradient",
]
