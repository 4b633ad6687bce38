"""Copies, and the order in memory that a tensor shows."""

from typing import Any

from .. import backend
from ..autograd.record import identity, record
from ..backend.shapes import memory_order
from ..backend.types import Array
from ..registry import method
from ..tensor import Tensor

__all__ = ["clone"]


@method()
def clone(input: Tensor) -> Tensor:
    """A copy that stays in the graph."""
    return keep_visible_layout(record("clone", backend.copy(input._array), (input, identity)), (input,))


def keep_visible_layout(output: Tensor, operands: tuple[Any, ...]) -> Tensor:
    """As in PyTorch, a result shows the layout of a permuted view if that is its first operand of full size."""
    array = output._array
    for x in () if backend.is_row_major(array) else operands:
        if isinstance(x, Tensor) and x._array.shape == array.shape and (order := _axis_order(x._array)) is not None:
            if not is_contiguous(x) and order == _axis_order(array):
                output._own_storage().whole = array
            break
    return output


def _axis_order(array: Array) -> list[int] | None:
    """That of the axes in memory, or None for an expanded array."""
    axes = [axis for axis in memory_order(array.strides) if array.shape[axis] != 1]
    return axes if all(array.strides[axis] for axis in axes) else None


@method()
def is_contiguous(self: Tensor) -> bool:
    return self._storage is None or self._storage.whole is None or backend.is_row_major(self._array)


@method()
def contiguous(self: Tensor) -> Tensor:
    return self if is_contiguous(self) else record("contiguous", backend.row_major_copy(self._array), (self, identity))
