"""How an operation enters the graph.

An op computes its result on arrays and calls `record` with one edge per input:

    record("mul", a_array * b_array, (a, mul, b), (b, mul, a))

The edge `(a, mul, b)` says that a's gradient is `mul(grad, b)`. Edges of inputs that need no
gradient are dropped, along with what they would have saved. Rules are written with Tensor ops,
so they can be differentiated in turn. Tensors reach a rule as arguments, never through a closure:
that is how the backward pass can check and free them.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any
lazy import dataclasses

from ..backend.types import FLOATS, Array
from ..tensor import Tensor
from .mode import state
from .node import Edge, Node, Rule, Step

type Input = tuple[Any, ...]  # (input, rule, *saved)


class Deferred(functools.partial[Array]):
    """What a rule may return if its gradient is cheaper to add to a total than to write out.

    `Deferred(add, *arguments)` stands for `add(*arguments, total)`, which gets an array that it may overwrite, or
    None, and returns the sum in the input's shape and dtype. It is only for a backward pass that is not recorded.
    """

    __slots__ = ()


_new = object.__new__

OUTPUT = object()
"""As an edge's last argument, stands for the op's own result."""


class SavedOutput(Tensor):
    """An op's result without its node, which would make a cycle."""

    __slots__ = ("position",)
    __torch_function__ = None
    position: int | None

    def _shared_array(self) -> Array:
        return self._array  # rules only read it, so the output's own layout stays free

    def attached_to(self, node: Node) -> Tensor:
        output = saved_output(self)
        output._node = node if self.position is None else _output_node(node, self.position, self._array)
        return output


def saved_output(output: Tensor, position: int | None = None) -> SavedOutput:
    saved = _new(SavedOutput)
    saved._array, saved._storage, saved.position = output._array, output._own_storage(), position
    saved._node = saved._base = saved._grad = None
    return saved


class Absent:
    """Stands in an edge for a saved tensor that is no longer held. `restore(node)` gives it back, or raises."""

    __slots__ = ("restore",)

    def __init__(self, restore: Callable[[Node], Tensor]) -> None:
        self.restore = restore


def identity(grad: Tensor) -> Tensor:
    return grad


def record(name: str, result: Array, *inputs: Input) -> Tensor:
    output = _new(Tensor)  # `wrap` and `Edge(...)` are spelt out here, since calls are most of a small op's cost
    output._array = result
    output._node = output._storage = output._base = output._grad = None
    if state.recording:
        edges = []
        for given in inputs:
            source = given[0]
            if isinstance(source, Tensor):
                target = source._node if source._base is None else source._current_node()
                if target is not None:
                    edge = _new(Edge)
                    edge.target = target
                    edge.rule = given[1]
                    edge.saved = (*given[2:-1], saved_output(output)) if given[-1] is OUTPUT else given[2:]
                    edges.append(edge)
        if edges and result.dtype in FLOATS:
            output._node = Node(name, edges, result)
            for observer in state.observers:
                observer.recorded(output._node, result)
    return output


def is_recorded(*operands: Any) -> bool:
    """Whether an op on these operands would enter the graph."""
    if state.recording:
        for operand in operands:
            if isinstance(operand, Tensor) and operand._current_node() is not None:
                return True
    return False


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in a result, which may be nested in tuples, lists, dicts and dataclasses."""
    if isinstance(value, Tensor):
        return [value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple | list) else ()
    return [tensor for item in items for tensor in tensors_in(item)]


def _pick(gradients: Sequence[Tensor | None], position: int) -> Tensor | None:
    return gradients[position]


def record_jointly(name: str, result: Array, inputs: Sequence[Any], rule: Rule, *saved: Any) -> Tensor:
    """Record an op whose `rule(grad, *saved)` returns the gradients of all its inputs together."""
    output = record(name, result, *[(source, _pick, position) for position, source in enumerate(inputs)])
    if output._node is not None:
        output._node.prepare = Step(rule, tuple([saved_output(output) if x is OUTPUT else x for x in saved]))
    return output


def record_outputs(name: str, outputs: Sequence[Tensor], inputs: Sequence[Any], rule: Rule, *saved: Any) -> None:
    """Make new float tensors the results of one op, and save by position any that `saved` lists.

    `rule(grads, *saved)` gets a dict from position to gradient, without the outputs that were not used.
    """
    hub = record_jointly(name, outputs[0]._array, inputs, rule)._node
    if hub is not None:
        positions = {id(output): position for position, output in enumerate(outputs)}
        hub.prepare = Step(rule, tuple([saved_output(x, positions[id(x)]) if id(x) in positions else x for x in saved]))
        for position, output in enumerate(outputs):
            output._node = _output_node(hub, position, output._array)


def _output_node(hub: Node, position: int, result: Array) -> Node:
    return Node("output", [Edge(hub, _slot, (position,))], result)


def _slot(grad: Tensor, position: int) -> dict[int, Tensor]:
    return {position: grad}
