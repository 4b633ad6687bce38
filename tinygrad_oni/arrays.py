"""Small jobs on arrays of any kind, composed from the backend's calls."""

from typing import Any

from . import backend
from .backend.types import INDEX, Array, Scalar, Shape


def row_major(array: Array) -> Array:
    return array if backend.is_row_major(array) else backend.row_major_copy(array)


def transposed(matrices: Array) -> Array:
    return backend.swap_axes(matrices, -1, -2)


def fill(array: Array, value: Scalar) -> None:
    backend.assign(array, backend.full((), value, array.dtype))


def positions(shape: Shape) -> list[Array]:
    """For each axis, the indices along it, shaped to broadcast against the others."""
    return [
        backend.reshape(backend.arange(size, INDEX), (1,) * axis + (size,) + (1,) * (len(shape) - axis - 1))
        for axis, size in enumerate(shape)
    ]


def value_of(array: Array) -> Any:
    """The Python number in an array of one element."""
    return backend.read(array).item()


def is_anywhere(mask: Array) -> bool:
    return bool(value_of(backend.reduce(backend.SUM, mask, tuple(range(mask.ndim)))))


def are_equal(a: Array, b: Array) -> bool:
    """For arrays of one dtype."""
    return a.shape == b.shape and not is_anywhere(backend.apply("not_equal", a, b))
