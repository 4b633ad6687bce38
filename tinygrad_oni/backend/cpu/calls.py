"""The CPU's function for each call of the interface."""

# ruff: noqa: F401

import operator

import numpy as np

from .buffers import empty
from .convolution import convolve, convolve_transposed, weight_gradient
from .copies import address, arange, assign, copy, expand, full, restride, row_major_copy
from .elementwise import add_into, apply, evaluate, update
from .factorizations import decompose
from .gather import add_at, check_range, nonzero, put, take
from .images import for_convolution
from .ordering import position, search_sorted, sorting_order
from .pooling import max_pool, max_pool_transposed, sum_pool, sum_pool_transposed
from .products import for_many_products, matmul
from .random import draw
from .reductions import deviation, reduce, running
from .rows import evaluate_rows
from .spectra import eigenvalue_range

from_numpy = read = np.asarray
unstack = list
to_numpy, reshape, permute, swap_axes = np.ndarray.view, np.ndarray.reshape, np.ndarray.transpose, np.ndarray.swapaxes
sliced, is_row_major, may_overlap = operator.getitem, operator.attrgetter("flags.c_contiguous"), np.may_share_memory
