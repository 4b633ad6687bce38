"""The backward pass."""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import Any

from .. import backend
from ..ops.reductions import broadcast_axes, sum_over
from ..tensor import Tensor, wrap
from .deferred import Deferred, Slot
from .mode import state
from .node import Leaf, Node, Rule, ancestry
from .record import SavedOutput

Visitor = Callable[[Node, Tensor, bool], None]  # a node, its whole gradient, and whether nothing else holds that

_FREED = object()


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
        was_recording, state.recording = state.recording, self.create_graph
        observers = state.observers
        try:
            for node, grad in seeds:
                self._send(node, grad, True)
            while self.queue:
                node = heappop(self.queue)[1]
                grad = self.totals.pop(node)
                if node.hooks:
                    grad = self._run_hooks(node, grad)
                if (wanted is not None or node.owner is not None) and not isinstance(grad, dict):
                    visit(node, grad, not node.edges and node not in self.borrowed)
                if observers:
                    self._observe(node, grad, wanted)
                elif node.edges:
                    self._differentiate(node, grad, wanted)
        finally:
            state.recording = was_recording

    def _differentiate(self, node: Node, grad: Any, wanted: set[Node] | None) -> None:
        edges = node.edges if wanted is None else [edge for edge in node.edges if edge[0] in wanted]
        incoming = grad
        if node.prepare and edges:
            grad = self._apply(node, node.prepare[0], grad, node.prepare[1])
        for target, rule, saved in edges:
            result = self._apply(node, rule, grad, saved) if saved else rule(grad)
            if result is not None:
                self._send(target, result, result is incoming)

    def _apply(self, node: Node, rule: Rule, grad: Any, saved: list[Any]) -> Any:
        """Call a rule if what it saved is intact, and then let go of any tensors among that."""
        holds_tensors = False
        for value in saved:
            if isinstance(value, Tensor):
                holds_tensors = True
                if value._storage is not None and value._storage.written > node.time:
                    raise RuntimeError(
                        f"a tensor of shape {value.shape} that {node.name} saved for its gradient has been modified "
                        "by an inplace operation or an optimizer step: change a clone, or call backward first"
                    )
            elif value is _FREED:
                raise RuntimeError(
                    f"trying to backward through the graph a second time, but what {node.name} saved has been "
                    "freed: pass retain_graph=True to the first backward, or run the forward pass again"
                )
        if self.create_graph:
            result = rule(grad, *[x.attached_to(node) if isinstance(x, SavedOutput) and x._node is None else x for x in saved])
        else:
            result = rule(grad, *saved)
        if holds_tensors and not self.keep_graph:
            saved[:] = [_FREED]
        return result

    def _observe(self, node: Node, grad: Any, wanted: set[Node] | None) -> None:
        observers = state.observers
        for observer in observers:
            observer.entering(node, grad)
        self._differentiate(node, grad, wanted)
        for observer in observers:
            observer.leaving(node, [self.totals.get(target) for target, _, _ in node.edges])

    def _send(self, node: Node, grad: Tensor | Deferred | Slot, borrowed: bool) -> None:
        total = self.totals.get(node)
        if total is None:
            heappush(self.queue, (-node.time, node))
        if isinstance(grad, Tensor):
            if grad._array.shape != node.shape or grad._array.dtype != node.dtype:
                grad, borrowed = _fit(grad, node), False
            if total is None:
                self.totals[node] = grad
                if borrowed or grad._storage is not None:
                    self.borrowed.add(node)
                return
            if self.create_graph or node in self.borrowed:
                self.totals[node] = total + grad
            else:
                backend.add_into(total._array, grad._array)
        elif isinstance(grad, Slot):
            self.totals[node] = grad.add_to(total)
        else:
            array = None if total is None else backend.copy(total._array) if node in self.borrowed else total._array
            self.totals[node] = wrap(grad.add_to(array))
        self.borrowed.discard(node)

    def _run_hooks(self, node: Node, grad: Tensor) -> Tensor:
        if node in self.borrowed:
            grad = grad.clone()  # a hook may write to it
        self.borrowed.add(node)
        for hook in list((node.hooks or {}).values()):
            replacement = hook(grad)
            if replacement is not None:
                if not isinstance(replacement, Tensor) or (replacement.shape, replacement.dtype) != (grad.shape, grad.dtype):
                    raise RuntimeError(f"a hook must return None or a {grad.dtype} tensor of shape {grad.shape}")
                grad = replacement
        return grad


def _fit(grad: Tensor, node: Node) -> Tensor:
    """Undo the broadcasting and type promotion that an op applied to its input."""
    if grad._array.shape != node.shape:
        grad = sum_over(grad, broadcast_axes(node.shape, grad._array.shape), node.shape)
    return grad if grad._array.dtype == node.dtype else grad.to(node.dtype)


def _leading_to(goals: set[Node], roots: list[Node]) -> set[Node]:
    wanted = set(goals)
    for node in ancestry(*roots):
        if any(target in wanted for target, _, _ in node.edges):
            wanted.add(node)
    return wanted


def accumulate(node: Node, grad: Tensor, owned: bool) -> None:
    """Add a gradient to the `.grad` of the node's tensor."""
    tensor = node.owner() if node.owner else None
    if tensor is None or tensor._node is not node:
        return
    if isinstance(node, Leaf):
        with node.lock:
            _add_to_grad(tensor, grad, owned)
    else:
        _add_to_grad(tensor, grad, owned)


def _add_to_grad(tensor: Tensor, grad: Tensor, owned: bool) -> None:
    if tensor._grad is None:
        tensor._grad = grad if owned else private_copy(grad)
        tensor._grad._array = backend.row_major(tensor._grad._array)  # as optimizers read it fastest
    elif state.recording or tensor._grad._node is not None:
        tensor._grad = tensor._grad + grad
    else:
        tensor._grad.add_(grad)


def private_copy(grad: Tensor) -> Tensor:
    return grad.clone() if state.recording else wrap(backend.row_major_copy(grad._array))
