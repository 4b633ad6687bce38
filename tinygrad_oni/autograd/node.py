"""The graph's vertices, and the clock that orders them against in-place writes."""

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..backend.types import Array, DType, Shape
from .mode import Scope, state

if TYPE_CHECKING:
    from ..tensor import Tensor

type Rule = Callable[..., Any]
type Edge = list[Any]  # [node, rule, *saved]: that input's gradient is rule(grad, *saved)

tick = itertools.count().__next__


class Storage:
    """What a tensor, its views and its detached aliases know about their common memory."""

    __slots__ = ("seen_by_numpy", "whole", "written")

    def __init__(self) -> None:
        self.written = -1  # the time of the last in-place write
        self.whole: Array | None = None  # all of the memory, once a view or its strides have fixed the layout
        self.seen_by_numpy = False

    def mark_written(self) -> None:
        self.written = tick()


class Node:
    """One recorded operation. Nodes point only towards their inputs, so the graph has no cycles."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "edges",
        "hooks",
        "is_reused",
        "name",
        "notes",
        "owner",
        "prepare",
        "scope",
        "shape",
        "time",
        "value",
    )

    def __init__(self, name: str, edges: list[Edge], result: Array) -> None:
        self.name = name
        self.edges = edges
        self.time = tick()  # later than that of every input, so time orders the backward pass
        self.shape: Shape = result.shape
        self.dtype: DType = result.dtype
        self.value: float | None = result.item() if result.size == 1 else None  # for pictures
        self.scope: Scope = state.scope
        self.prepare: Edge | None = None  # leads to no node: its result is the `grad` of the other edges
        self.owner: weakref.ref[Tensor] | None = None  # the tensor whose `.grad` this node fills
        self.hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None
        self.is_reused = False  # by several graphs, so that a backward pass must not free what it saved
        self.notes: dict[str, Any] | None = None  # left by observers

    @property
    def next_functions(self) -> tuple[tuple[Node, int], ...]:
        return tuple((edge[0], 0) for edge in self.edges)

    def __repr__(self) -> str:
        return f"<{self.name}>"


def new_leaf(tensor: Tensor, hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None) -> Node:
    """Where a gradient ends up. A subclass would be plainer, but Python reads attributes faster from a single class."""
    node = Node("leaf", [], tensor._array)
    node.owner, node.hooks = weakref.ref(tensor), hooks
    return node


def is_leaf(node: Node | None) -> bool:
    return node is not None and not node.edges


def ancestry(*roots: Node) -> list[Node]:
    """The roots and every node that they depend on, earliest first."""
    found, stack = set(roots), list(roots)
    while stack:
        for target, *_ in stack.pop().edges:
            if target not in found:
                found.add(target)
                stack.append(target)
    return sorted(found, key=lambda node: node.time)
