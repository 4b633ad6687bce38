"""The ways to start a backward pass, and to watch one tensor's gradient."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import backend
from ..registry import method
from ..tensor import Tensor, wrap
from .engine import BackwardPass, accumulate, private_copy
from .handles import RemovableHandle, add_hook
from .mode import state
from .node import Node

type Tensors = Tensor | Iterable[Tensor]
type Gradients = Tensor | Sequence[Tensor | None] | None


def as_tuple(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


def _node_of(tensor: Tensor, role: str) -> Node:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{role} must be a Tensor, not {type(tensor).__name__}")
    node = tensor._current_node()
    if node is None:
        raise RuntimeError(
            f"{role} does not require grad: it depends on no tensor with requires_grad=True, "
            "or was detached or computed under no_grad"
        )
    return node


def _seed(output: Tensor, gradient: Tensor | None) -> tuple[Node, Tensor]:
    node = _node_of(output, "the output")
    if gradient is None:
        if output._array.size != 1:
            raise RuntimeError(f"grad can be implicitly created only for scalar outputs, not for shape {node.shape}")
        return node, wrap(backend.full(node.shape, 1, node.dtype))
    if not isinstance(gradient, Tensor):
        raise TypeError(f"a gradient must be a Tensor, not {type(gradient).__name__}")
    if gradient._array.shape != node.shape:
        raise RuntimeError(f"a gradient of shape {gradient.shape} does not match its output of shape {node.shape}")
    return node, gradient


def seed_gradients(outputs: Tensors, gradients: Gradients) -> list[tuple[Node, Tensor]]:
    if isinstance(outputs, Tensor) and (gradients is None or isinstance(gradients, Tensor)):
        return [_seed(outputs, gradients)]
    outputs = as_tuple(outputs)
    given = (None,) * len(outputs) if gradients is None else as_tuple(gradients)
    if len(given) != len(outputs):
        raise RuntimeError(f"got {len(given)} gradients for {len(outputs)} outputs")
    return list(map(_seed, outputs, given))


def _new_pass(retain_graph: bool | None, create_graph: bool) -> BackwardPass:
    return BackwardPass(create_graph if retain_graph is None else retain_graph, create_graph)


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf, or only of `inputs`."""
    seeds, backward_pass = seed_gradients(tensors, grad_tensors), _new_pass(retain_graph, create_graph)
    finishers: dict[int, Callable[[], None]] = {}
    outer, state.after_backward = state.after_backward, finishers
    try:
        if inputs is None:
            backward_pass.run(seeds, accumulate)
        else:
            goals = _retaining(as_tuple(inputs))
            backward_pass.run(seeds, lambda node, *result: accumulate(node, *result) if node in goals else None, goals)
        for finish in finishers.values():
            finish()
    finally:
        state.after_backward = outer


def _retaining(inputs: tuple[Tensor, ...]) -> set[Node]:
    if not inputs:
        raise RuntimeError("the inputs of backward() cannot be empty")
    for tensor in inputs:
        retain_grad(tensor)
    return {_node_of(tensor, "an input") for tensor in inputs}


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `.grad` changes."""
    nodes = [_node_of(tensor, "an input") for tensor in as_tuple(inputs)]
    found: dict[Node, Tensor | None] = dict.fromkeys(nodes)

    def keep(node: Node, gradient: Tensor, owned: bool) -> None:
        if node in found:
            found[node] = gradient if owned else private_copy(gradient)

    _new_pass(retain_graph, create_graph).run(seed_gradients(outputs, grad_outputs), keep, nodes)
    for position, node in enumerate(nodes):
        if found[node] is None and materialize_grads:
            found[node] = wrap(backend.full(node.shape, 0, node.dtype)).requires_grad_(create_graph)
        elif found[node] is None and not allow_unused:
            raise RuntimeError(
                f"input {position} was not used to compute the outputs: pass allow_unused=True to get None"
            )
    return tuple(found[node] for node in nodes)


@method("backward")
def _backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of the leaves that it depends on."""
    backward(self, gradient, retain_graph, create_graph, inputs)


@method()
def retain_grad(self: Tensor) -> None:
    """Make backward fill this tensor's `.grad` although it is not a leaf."""
    _node_of(self, "a tensor that retains its grad").owner = weakref.ref(self)


@method()
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` when this tensor's gradient is complete. A tensor that it returns replaces the gradient."""
    node = _node_of(self, "a tensor with a hook")
    if node.hooks is None:
        node.hooks = {}
    return add_hook(node.hooks, hook)


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            if tensor._grad.requires_grad:
                tensor._grad = tensor._grad.detach()
            tensor._grad.zero_()
