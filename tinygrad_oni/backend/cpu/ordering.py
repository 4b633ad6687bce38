"""The positions of extremes, and sorting."""

import math
from typing import Any

import numpy as np

from ..expression import PER_ROW, RowFormula
from ..types import FLOATS, LARGEST, NDArray
from .rows import evaluate_rows

SMALLEST_QUICKSORTED = 1000
SMALLEST_SHARED = 1 << 16  # from which threads search a strided array sooner than NumPy, which copies it alone
WIDEST_SHARED = 2**23  # float32 can number twice as many columns


def _first_peak(xp: Any, x: Any, columns: Any, width: Any, sign: Any) -> Any:
    """The column of the first NaN, or else the width plus that of the first largest element."""
    x = sign * x
    return -xp.max(xp.where(x != x, -columns, xp.where(x == xp.max(x), -columns - width, -math.inf)))


_first_peaks = RowFormula(_first_peak, (PER_ROW,))


def position(kind: int, x: NDArray, axis: int) -> NDArray:
    width = x.shape[-1] if axis == x.ndim - 1 else math.inf
    if x.size >= SMALLEST_SHARED and x.dtype in FLOATS and width <= WIDEST_SHARED and not x.flags.c_contiguous:
        operands = x, np.arange(width, dtype=x.dtype), float(width), 1.0 if kind == LARGEST else -1.0
        return evaluate_rows(_first_peaks, operands)[0].astype(np.intp) % int(width)
    found: NDArray = (x.argmax if kind == LARGEST else x.argmin)(axis, keepdims=True)
    return found


def _order_by_keys(rows: NDArray) -> NDArray:
    """NumPy sorts plain integers fastest by far, so each value's leading bits and its position are packed into one."""
    keys = np.fmin(rows, np.inf, dtype=np.float64, order="C")
    keys = np.add(keys, 0.0, keys).view(np.int64)  # now NaN ties with infinity, and -0 with 0
    position_bits = (rows.shape[-1] - 1).bit_length()
    keys ^= (keys >> 63) & (2**63 - 1)  # the bits of negative floats count the other way
    keys &= -1 << position_bits
    keys |= np.arange(rows.shape[-1])
    keys.sort()
    order: NDArray = keys & ((1 << position_bits) - 1)
    keys >>= position_bits
    tied = (keys[..., 1:] == keys[..., :-1]).any(-1)
    nearly = order[tied]  # what is nearly in order, a stable sort finishes in one pass
    order[tied] = np.take_along_axis(nearly, np.take_along_axis(rows[tied], nearly, -1).argsort(kind="stable"), -1)
    return order


def sorting_order(x: NDArray, axis: int, descending: bool) -> NDArray:
    rows = x.swapaxes(axis, -1)[..., :: -1 if descending else 1]
    order = rows.argsort(kind="stable") if rows.size < SMALLEST_QUICKSORTED else _order_by_keys(rows)
    result: NDArray = (rows.shape[-1] - 1 - order[..., ::-1] if descending else order).swapaxes(axis, -1)
    return result


def search_sorted(rows: NDArray, values: NDArray) -> NDArray:
    places = [np.searchsorted(row, wanted, side="right") for row, wanted in zip(rows, values)]
    return np.array(places, np.int64).reshape(values.shape)
