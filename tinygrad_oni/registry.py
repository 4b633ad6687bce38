"""Attaches ops to Tensor as methods."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, cast

from .tensor import Tensor


class Decorator(Protocol):
    """Returns the function that it is given."""

    def __call__[Op: Callable[..., Any]](self, function: Op, /) -> Op: ...


_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def method(*names: str) -> Decorator:
    """Make a function a Tensor method under these names or, if there are none, under its own."""

    def attach[Op: Callable[..., Any]](function: Op) -> Op:
        for name in names or [function.__name__]:
            setattr(Tensor, name, function)
        return function

    return attach


def attribute(name: str) -> Decorator:
    """Make a function a read-only property of Tensor."""

    def attach[Op: Callable[..., Any]](function: Op) -> Op:
        setattr(Tensor, name, property(function))
        return function

    return attach


def numpy_names[Op: Callable[..., Any]](function: Op) -> Op:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "axis" in options or "keepdims" in options:
            options = {_NUMPY_NAMES.get(name, name): value for name, value in options.items()}
        return function(*arguments, **options)

    return cast(Op, call)
