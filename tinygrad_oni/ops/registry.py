"""Attaches ops to Tensor as methods."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..tensor import Tensor

Op = TypeVar("Op", bound=Callable[..., Any])

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def method(*names: str) -> Callable[[Op], Op]:
    """Make a function a Tensor method under these names or, if there are none, under its own."""

    def attach(function: Op) -> Op:
        for name in names or [function.__name__]:
            setattr(Tensor, name, function)
        return function

    return attach


def attribute(name: str) -> Callable[[Op], Op]:
    """Make a function a read-only property of Tensor."""

    def attach(function: Op) -> Op:
        setattr(Tensor, name, property(function))
        return function

    return attach


def numpy_names(function: Op) -> Op:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "axis" in options or "keepdims" in options:
            options = {_NUMPY_NAMES.get(name, name): value for name, value in options.items()}
        return function(*arguments, **options)

    return cast(Op, call)
