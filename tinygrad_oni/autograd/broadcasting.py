"""Repeating along axes and summing over them. Each is the other's gradient, which the backward pass itself needs."""

from .. import backend
from ..backend.shapes import reduced_shape
from ..backend.types import Shape
from ..tensor import Tensor
from .record import record


def sum_over(x: Tensor, axes: Shape, shape: Shape) -> Tensor:
    """The sum over `axes`, given a shape with or without them."""
    array = x._array
    total = backend.reshape(backend.reduce(backend.SUM, array, axes), shape)
    return record("sum", total, (x, spread_over, axes, array.shape))


def spread_over(x: Tensor, axes: Shape, shape: Shape) -> Tensor:
    """Repeats x along `axes` to fill `shape`."""
    array = x._array
    repeated = backend.expand(backend.reshape(array, reduced_shape(shape, axes, True)), shape)
    output = record("spread", repeated, (x, sum_over, axes, array.shape))
    output._storage = x._own_storage()  # it shares x's memory
    return output
