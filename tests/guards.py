"""Arrays between pages that cannot be touched, so that a kernel's stray access stops the process."""

import ctypes
import itertools
import math
import mmap
import sys

import numpy as np

_PATTERN = 0xFF  # NaN, as floats: a stray read shows in the result
_sides = itertools.cycle([True, False])
_margins = []


def guarded_empty(shape, dtype):
    """Flush against the unreadable page before it or the one after it, in turn."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    inner = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    memory[:] = _PATTERN
    if sys.platform != "win32":
        for start in (0, mmap.PAGESIZE + inner):
            assert (
                ctypes.CDLL(None).mprotect(
                    ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(mmap.PAGESIZE), 0
                )
                == 0
            )
    usable = memory[mmap.PAGESIZE : mmap.PAGESIZE + inner]
    start = 0 if next(_sides) else inner - size
    _margins.extend([usable[:start], usable[start + size :]])
    return usable[start : start + size].view(dtype).reshape(shape)


def guarded(array):
    """A copy with the same strides."""
    if not array.size:
        return array
    low, high = np.lib.array_utils.byte_bounds(array)
    memory = guarded_empty(((high - low) // array.itemsize,), array.dtype)
    copy = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
    copy[...] = array
    return copy


def margins_are_intact():
    intact = all((margin == _PATTERN).all() for margin in _margins)
    _margins.clear()
    return intact
