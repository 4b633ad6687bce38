"""Aligned memory for results, recycled when the last view of an array dies.

malloc hands large blocks back to the system, so each training step would fault its pages in
again, which can take longer than the step. The block freed last is reused first, while it is in cache.
"""

import contextlib
import math
import mmap
import weakref
from collections import defaultdict

import numpy as np

from ..types import Array, DType, Shape

SMALLEST_POOLED = 1 << 15
MAX_IDLE_BYTES = 1 << 30
_HUGE_PAGE = 1 << 21
_CACHE_LINE = 64


def _map_pages(size: int) -> mmap.mmap:
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from error
    if size >= _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):  # only Linux offers them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def aligned_bytes(size: int) -> Array:
    """Page-aligned memory from outside the pool."""
    return np.ndarray(size, np.uint8, _map_pages(size))


class _Lease(weakref.ref[Array]):
    """Watches the array that occupies a block. Views keep that array alive, as it is their base."""

    __slots__ = ("pages",)
    pages: mmap.mmap


class _Pool:
    # Every step below is one atomic operation under the GIL. A lock could deadlock, because
    # `_reclaim` runs wherever an array happens to die.

    def __init__(self) -> None:
        self.idle: defaultdict[int, list[mmap.mmap]] = defaultdict(list)
        self.leases: dict[int, _Lease] = {}
        self.idle_bytes = self.peak_in_use = 0

    def lend(self, shape: Shape, dtype: DType, size: int) -> Array:
        unit = 1 << (size.bit_length() - 4)  # eight sizes per doubling, so similar shapes share blocks
        size = (size + unit - 1) & -unit
        try:
            pages = self.idle[size].pop()
            self.idle_bytes -= size
        except IndexError:
            pages = _map_pages(size)
            self._make_room(size)
        array: Array = np.ndarray(shape, dtype, pages)
        lease = self.leases[id(pages)] = _Lease(array, self._reclaim)
        lease.pages = pages
        return array

    def _reclaim(self, lease: _Lease) -> None:
        pages = lease.pages
        size = len(pages)
        del self.leases[id(pages)]
        if self.idle_bytes + size <= MAX_IDLE_BYTES:
            self.idle_bytes += size
            self.idle[size].append(pages)

    def _make_room(self, size: int) -> None:
        """Drop idle blocks, largest first, until the pool is within half again of the program's peak need."""
        in_use = size + sum(len(lease.pages) for lease in list(self.leases.values()))
        self.peak_in_use = max(self.peak_in_use, in_use)
        for block_size in sorted(self.idle, reverse=True):
            with contextlib.suppress(IndexError):
                while in_use + self.idle_bytes > self.peak_in_use * 3 // 2:
                    self.idle[block_size].pop(0)
                    self.idle_bytes -= block_size


pool = _Pool()


def empty(shape: Shape, dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    return np.empty(shape, dtype) if size < SMALLEST_POOLED else pool.lend(shape, dtype, size)


def empty_like(array: Array, dtype: DType) -> Array:
    """A dense array with the shape of `array`, whose axes lie in memory in the same order."""
    if array.flags.c_contiguous:
        return empty(array.shape, dtype)
    order = memory_order(array.strides)
    return empty(tuple(array.shape[axis] for axis in order), dtype).transpose(inverse_order(order))


def memory_order(strides: Shape) -> list[int]:
    """The axes from the outermost to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def inverse_order(order: list[int] | Shape) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
