"""The backward pass."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

from .. import backend
from ..backend.shapes import broadcast_axes
from ..tensor import Tensor, wrap
from .broadcasting import sum_over
from .mode import state
from .node import Node, Step, ancestry
from .record import Absent, Deferred, SavedOutput

type Visitor = Callable[[Node, Tensor, bool], None]  # a node, its whole gradient, and whether nothing else holds that

_accumulating = threading.RLock()  # threads may share parameters
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_accumulating.acquire, after_in_parent=_accumulating.release, after_in_child=_accumulating.release
    )


class FreedGraphError(RuntimeError):
    """An earlier backward pass has let go of what this one needs."""


def modified_error(node: Node, what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} that {node.name} saved for its gradient has been modified by an inplace operation "
        "or an optimizer step: change a clone, or call backward first"
    )


def _refuse(node: Node) -> Tensor:
    raise FreedGraphError(
        f"trying to backward through the graph a second time, but what {node.name} saved has been "
        "freed: pass retain_graph=True to the first backward, or run the forward pass again"
    )


_FREED = (Absent(_refuse),)


class BackwardPass:
    """Carries gradients from outputs to inputs, taking nodes latest first.

    Everything that uses a node was recorded after it, so its gradient is complete when its turn comes.
    """

    def __init__(self, keep_graph: bool, create_graph: bool) -> None:
        self.keep_graph, self.create_graph = keep_graph, create_graph
        self.queue: list[tuple[int, Node]] = []
        self.totals: dict[Node, Any] = {}
        self.borrowed: set[Node] = set()  # nodes whose total so far is also in use elsewhere

    def run(self, seeds: list[tuple[Node, Tensor]], visit: Visitor, goals: Iterable[Node] | None = None) -> None:
        """With `goals`, only the gradients that lead to those nodes are computed."""
        wanted = None if goals is None else _leading_to(set(goals), [node for node, _ in seeds])
        outer, state.recording, state.dispatching = (state.recording, state.dispatching), self.create_graph, False
        queue, totals, observers = self.queue, self.totals, state.observers
        try:
            for node, grad in seeds:
                self._send(node, grad, grad)
            while queue:
                node = heappop(queue)[1]
                grad = totals.pop(node)
                if node.hooks:
                    grad = self._run_hooks(node, grad)
                if node.owner is not None or wanted is not None:
                    visit(node, grad, not node.edges and node not in self.borrowed)
                if not (node.edges or observers):
                    continue  # a leaf
                for observer in observers:
                    observer.entering(node, grad)
                edges = node.edges if wanted is None else [edge for edge in node.edges if edge.target in wanted]
                if edges:
                    shared = self._follow(node, node.prepare, grad) if node.prepare else grad
                    for edge in edges:
                        part = self._follow(node, edge, shared) if edge.saved else edge.rule(shared)
                        self._send(edge.target, part, grad)
                        del part  # its memory is free again if it was added to a total
                for observer in observers:
                    observer.leaving(node, [totals.get(edge.target) for edge in edges])
        finally:
            state.recording, state.dispatching = outer

    def _follow(self, node: Node, step: Step, grad: Any) -> Any:
        """Call a step's rule if what it saved is intact, and then let go of any tensors among that."""
        saved: Sequence[Any] = step.saved
        for value in saved:
            if type(value) is tuple:
                continue  # an op's settings, for which `isinstance` is slow to say no
            if isinstance(value, Tensor):
                if value._storage is not None and value._storage.written > node.time:
                    raise modified_error(node, f"a tensor of shape {value.shape}")
                if not (self.keep_graph or node.is_reused):
                    step.saved = _FREED
            elif type(value) is Absent:
                saved = [x.restore(node) if x is value else x for x in saved]
                if not self.keep_graph:
                    step.saved = _FREED
        return step.rule(grad, *_attached(saved, node)) if self.create_graph else step.rule(grad, *saved)

    def _send(self, node: Node, grad: Any, upstream: Any) -> None:
        """Add what a rule returned to a node's total. `upstream` is what the rule was given."""
        if grad is None:
            return
        total: Any = self.totals.get(node)
        if total is None:
            heappush(self.queue, (-node.time, node))
        elif node in self.borrowed and not self.create_graph:
            total = wrap(backend.copy(total._array))
            self.borrowed.remove(node)
        if (kind := type(grad)) is Deferred:
            total = wrap(grad(None if total is None else total._array))
        elif kind is dict:  # one output's gradient, by its position
            total = total or {}
            total.update({place: total[place] + part if place in total else part for place, part in grad.items()})
        else:
            if grad._array.shape != node.shape or grad._array.dtype is not node.dtype:
                grad = _fit(grad, node)
            if total is None:
                total = grad
                if grad is upstream or grad._storage is not None:
                    self.borrowed.add(node)
            elif self.create_graph:
                total = total + grad
            else:
                backend.add_into(total._array, grad._array)
        self.totals[node] = total

    def _run_hooks(self, node: Node, grad: Tensor) -> Tensor:
        if node in self.borrowed:
            grad = grad.clone()  # a hook may write to it
        self.borrowed.add(node)
        for hook in list((node.hooks or {}).values()):
            replacement = hook(grad)
            if replacement is not None:
                if not isinstance(replacement, Tensor) or (replacement.shape, replacement.dtype) != (
                    grad.shape,
                    grad.dtype,
                ):
                    raise RuntimeError(f"a hook must return None or a {grad.dtype} tensor of shape {grad.shape}")
                grad = replacement
        return grad


def _attached(saved: Sequence[Any], node: Node) -> list[Any]:
    return [x.attached_to(node) if isinstance(x, SavedOutput) and x._node is None else x for x in saved]


def _fit(grad: Tensor, node: Node) -> Tensor:
    """Undo the broadcasting and type promotion that an op applied to its input."""
    if grad._array.shape != node.shape:
        grad = sum_over(grad, broadcast_axes(node.shape, grad._array.shape), node.shape)
    return grad if grad._array.dtype == node.dtype else grad.to(node.dtype)


def _leading_to(goals: set[Node], roots: list[Node]) -> set[Node]:
    wanted = set(goals)
    for node in ancestry(*roots):
        if any(edge.target in wanted for edge in node.edges):
            wanted.add(node)
    return wanted


def accumulate(node: Node, grad: Tensor, owned: bool) -> None:
    """Add a gradient to the `.grad` of the node's tensor."""
    tensor = node.owner() if node.owner else None
    if tensor is None or tensor._node is not node:
        return
    if owned and backend.is_row_major(grad._array) and tensor._grad is None:
        tensor._grad = grad  # with no call since the test, no other thread can have come between
        return
    with _accumulating:
        first = private_copy(grad) if tensor._grad is None else None
        if tensor._grad is None:
            tensor._grad = first
        elif state.recording or tensor._grad._node is not None:
            tensor._grad = tensor._grad + grad
        else:
            tensor._grad.add_(grad)


def private_copy(grad: Tensor) -> Tensor:
    return grad.clone() if state.recording else wrap(backend.row_major_copy(grad._array))
