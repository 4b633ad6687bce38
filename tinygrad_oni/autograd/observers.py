"""Watching the graph being built and differentiated. Until an observer is entered, none of this costs anything."""

import contextlib
import re
import sys
from typing import Any, Self

from .. import backend
from ..arrays import is_anywhere
from ..backend.types import Array
from ..tensor import Tensor
from .mode import state
from .node import Node, ancestry

_LIBRARY = re.compile(r"tinygrad_oni(?!\.experiments)(\.|$)")


class Observer:
    """Within a `with` block, hears of this thread's operations."""

    def __enter__(self) -> Self:
        state.observers = (*state.observers, self)
        return self

    def __exit__(self, *exception: object) -> None:
        state.observers = tuple(observer for observer in state.observers if observer is not self)

    def recorded(self, node: Node, result: Array) -> None:
        """An op has entered the graph."""

    def entering(self, node: Node, grad: Any) -> None:
        """The backward pass is about to follow this node's edges."""

    def leaving(self, node: Node, totals: list[Any]) -> None:
        """It has followed them, and these are the inputs' gradients so far."""


def note(node: Node, **facts: Any) -> None:
    node.notes = (node.notes or {}) | facts


def _holds_nan(array: Array) -> bool:
    return is_anywhere(backend.apply("isnan", array))


def has_nan(grad: Any) -> bool:
    parts = grad.values() if isinstance(grad, dict) else [grad]
    return any(isinstance(part, Tensor) and _holds_nan(part._array) for part in parts)


def where_recorded(node: Node) -> str | None:
    source = (node.notes or {}).get("source")
    return source and f"{source[0]}, line {source[1]}"


class trace(Observer):
    """Note on each op the line of the program that called it, and whether its result holds a NaN."""

    def recorded(self, node: Node, result: Array) -> None:
        frame = sys._getframe()
        while frame.f_back is not None and _LIBRARY.match(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        note(node, source=(frame.f_code.co_filename, frame.f_lineno), nan=_holds_nan(result))


class detect_anomaly(trace):
    """Make backward raise at the first op whose gradient holds a NaN, with the line that called that op."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def leaving(self, node: Node, totals: list[Any]) -> None:
        if self.check_nan and any(map(has_nan, totals)):
            place = where_recorded(node) or "before detect_anomaly() was entered"
            message = f"the gradient of {node.name} has NaN values. The op was called at {place}"
            if first := next((x for x in ancestry(node) if (x.notes or {}).get("nan")), None):
                message += f". The forward pass first made a NaN in {first.name}, at {where_recorded(first)}"
            raise RuntimeError(message)


def set_detect_anomaly(mode: bool, check_nan: bool = True) -> contextlib.ExitStack:
    """Turn `detect_anomaly` on or off from now on or, in a `with` statement, for that block."""
    undo = contextlib.ExitStack()
    undo.callback(setattr, state, "observers", state.observers)
    others = [observer for observer in state.observers if not isinstance(observer, detect_anomaly)]
    state.observers = (*others, *([detect_anomaly(check_nan)] if mode else []))
    return undo
