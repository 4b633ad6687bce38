"""Nonlinearities."""

from collections.abc import Callable
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor, log_softmax, sigmoid, softmax, tanh
from tinygrad_oni.ops.in_place import apply_in_place

__all__ = ["log_softmax", "relu", "sigmoid", "softmax", "tanh"]


def _run(op: Callable[..., Tensor], inplace: bool, input: Tensor, *settings: Any) -> Tensor:
    return apply_in_place(op, input, *settings) if inplace else op(input, *settings)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _run(oni.relu, inplace, input)
