"""Gradients that are cheaper to add to a running total than to write out."""

from typing import Any

from ..backend.types import Array
from ..tensor import Tensor


class Deferred:
    """A rule may return one in place of a tensor, while the backward pass is not itself recorded."""

    __slots__ = ()

    def add_to(self, total: Array | None) -> Array:
        """The sum with `total`, which may be overwritten. It has the input's shape and dtype."""
        raise NotImplementedError


class Slot:
    """The gradient of one output of an op that has several."""

    __slots__ = ("grad", "position")

    def __init__(self, grad: Tensor, position: int) -> None:
        self.grad, self.position = grad, position

    def add_to(self, grads: dict[int, Tensor] | None) -> dict[int, Any]:
        grads = grads or {}
        grads[self.position] = grads[self.position] + self.grad if self.position in grads else self.grad
        return grads
