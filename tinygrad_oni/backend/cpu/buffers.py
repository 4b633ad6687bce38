"""Aligned memory for results, recycled when the last view of an array dies.

malloc hands large blocks back to the system, so each training step would fault its pages in
again, which can take longer than the step. The block freed last is reused first, while it is in cache.
"""

import contextlib
import functools
import math
import mmap
import weakref

import numpy as np

from ..shapes import inverse_order, memory_order
from ..types import DType, NDArray, Shape

SMALLEST_POOLED = 1 << 15
MAX_IDLE_BYTES = 1 << 30
_HUGE_PAGE = 1 << 21
CACHE_LINE = 64
_small = np.empty  # NumPy has a module __getattr__, which makes each lookup in it slow


def _map_pages(size: int) -> mmap.mmap:
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from error
    if size >= _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):  # only Linux offers them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def aligned_bytes(size: int) -> NDArray:
    """Page-aligned memory from outside the pool."""
    return np.ndarray(size, np.uint8, _map_pages(size))


class _Lease(weakref.ref[NDArray]):
    """Watches the array that occupies a block. Views keep that array alive, as it is their base."""

    __slots__ = ("pages",)
    pages: mmap.mmap


# Each step on these is one atomic operation under the GIL. A lock could deadlock,
# because a block comes back wherever its array happens to die.
_shelves: dict[int, _Shelf] = {}
_peak_in_use = 0


class _Shelf:
    """The blocks of one size."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.leases: dict[int, _Lease] = {}  # the latest of every block, by the id of its pages
        self.idle: list[_Lease] = []
        self.take_back = self.idle.append if size < _HUGE_PAGE else self._take_back_if_room

    def _take_back_if_room(self, lease: _Lease) -> None:
        if _idle_bytes() + self.size <= MAX_IDLE_BYTES:
            self.idle.append(lease)
        else:
            del self.leases[id(lease.pages)]

    def new_block(self) -> mmap.mmap:
        """Also drops idle blocks, largest first, until the pool is within half again of the program's peak need."""
        global _peak_in_use
        pages, idle = _map_pages(self.size), _idle_bytes()
        in_use = self.size + pooled_bytes() - idle
        _peak_in_use = max(_peak_in_use, in_use)
        for size, shelf in sorted(_shelves.items(), reverse=True):
            with contextlib.suppress(IndexError):
                while idle > min(_peak_in_use * 3 // 2 - in_use, MAX_IDLE_BYTES):
                    del shelf.leases[id(shelf.idle.pop(0).pages)]
                    idle -= size
        return pages


def _larger_block(wanted: _Shelf) -> tuple[_Shelf, mmap.mmap] | None:
    """An idle block that is not much too large, as the array may be kept. Only large ones repay the search."""
    for size, shelf in sorted(_shelves.items()) if wanted.size >= _HUGE_PAGE else ():
        if wanted.size < size <= wanted.size * 5 // 4:
            with contextlib.suppress(IndexError):
                return shelf, shelf.idle.pop().pages
    return None


def _idle_bytes() -> int:
    return sum([shelf.size * len(shelf.idle) for shelf in list(_shelves.values())])


def pooled_bytes() -> int:
    """The size of all blocks, in use or idle."""
    return sum([shelf.size * len(shelf.leases) for shelf in list(_shelves.values())])


@functools.lru_cache(maxsize=4096)
def _shelf_for(shape: Shape, dtype: DType) -> _Shelf | None:
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST_POOLED:
        return None
    unit = 1 << (size.bit_length() - 4)  # eight sizes per doubling, so that similar shapes share blocks
    size = (size + unit - 1) & -unit
    return _shelves.setdefault(size, _Shelf(size))


def empty(shape: Shape, dtype: DType) -> NDArray:
    shelf = _shelf_for(shape, dtype)
    if shelf is None:
        return _small(shape, dtype)
    try:
        pages = shelf.idle.pop().pages
    except IndexError:
        shelf, pages = _larger_block(shelf) or (shelf, shelf.new_block())
    array: NDArray = np.ndarray(shape, dtype, pages)
    key = id(pages)  # Ctrl-C is raised after calls, so none may come between making the lease and completing it
    lease = shelf.leases[key] = _Lease(array, shelf.take_back)
    lease.pages = pages
    return array


def empty_like(array: NDArray, dtype: DType) -> NDArray:
    """A dense array with the shape of `array`, whose axes lie in memory in the same order."""
    if array.flags.c_contiguous:
        return empty(array.shape, dtype)
    stored, order = _stored_as(array.shape, array.strides)
    return empty(stored, dtype).transpose(order)


@functools.lru_cache(maxsize=1024)
def _stored_as(shape: Shape, strides: Shape) -> tuple[Shape, list[int]]:
    """The shape in the order of memory, and the transposition that leads back."""
    order = memory_order(strides)
    return tuple([shape[axis] for axis in order]), inverse_order(order)
