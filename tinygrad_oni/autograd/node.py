"""The graph's vertices, and the clock that orders them against in-place writes."""

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import backend
from ..arrays import value_of
from ..backend.types import Array, DType, Shape
from .mode import Scope, state

if TYPE_CHECKING:
    from ..tensor import Tensor

type Rule = Callable[..., Any]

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


class Step:
    """A rule with what it saved. The backward pass calls `rule(grad, *saved)`."""

    __slots__ = ("rule", "saved")

    def __init__(self, rule: Rule, saved: tuple[Any, ...] = ()) -> None:
        self.rule, self.saved = rule, saved


class Edge(Step):
    """The step that gives one input's gradient. `target` is that input's node."""

    __slots__ = ("target",)

    def __init__(self, target: Node, rule: Rule, saved: tuple[Any, ...] = ()) -> None:
        self.target, self.rule, self.saved = target, rule, saved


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
        "scalar",
        "scope",
        "shape",
        "time",
    )

    def __init__(self, name: str, edges: list[Edge], result: Array) -> None:
        self.name = name
        self.edges = edges
        self.time = tick()  # later than that of every input, so time orders the backward pass
        self.shape: Shape = result.shape
        self.dtype: DType = result.dtype
        self.scalar = result if result.size == 1 else None  # kept for pictures, and read only by them
        self.scope: Scope = state.scope
        self.prepare: Step | None = None  # its result is the `grad` that the edges get
        self.owner: weakref.ref[Tensor] | None = None  # the tensor whose `.grad` this node fills
        self.hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None
        self.is_reused = False  # by several graphs, so that a backward pass must not free what it saved
        self.notes: dict[str, Any] | None = None  # left by observers

    @property
    def value(self) -> float | None:
        return None if self.scalar is None else value_of(self.scalar)

    def copy_scalar(self) -> None:
        """For a result whose memory is part of something larger, or is about to be overwritten."""
        if self.scalar is not None:
            self.scalar = backend.row_major_copy(self.scalar)

    def steps(self) -> list[Step]:
        return [*self.edges] if self.prepare is None else [self.prepare, *self.edges]

    @property
    def next_functions(self) -> tuple[tuple[Node, int], ...]:
        return tuple((edge.target, 0) for edge in self.edges)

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
        for edge in stack.pop().edges:
            if edge.target not in found:
                found.add(edge.target)
                stack.append(edge.target)
    return sorted(found, key=lambda node: node.time)
