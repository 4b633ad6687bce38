"""The graph as pictures see it: ops inside nested groups. Nothing here knows how it will be drawn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from tinygrad_oni import Tensor, nn
from tinygrad_oni.autograd.mode import Scope
from tinygrad_oni.autograd.node import Node, ancestry, is_leaf


@dataclass(eq=False, slots=True)
class Op:
    """One recorded op, or one leaf."""

    node: Node
    name: str | None = None  # the user's, or a parameter's
    inputs: list[Op] = field(default_factory=list)
    parent: Group | None = None
    index: int = -1  # in the order of the forward pass, in which leaves have no place
    grad_norm: float | None = None
    grad_value: float | None = None  # of a scalar
    made_nan: bool = False

    @property
    def is_leaf(self) -> bool:
        return is_leaf(self.node)

    @property
    def first(self) -> Op:
        return self

    last = first

    def noted(self, name: str) -> Any:
        return (self.node.notes or {}).get(name)


@dataclass(eq=False, slots=True)
class Group:
    """One call of a module, a named scope, a repeated stretch and each of its rounds, or a share of a long stretch."""

    kind: Literal["module", "scope", "repeat", "round", "stretch"]
    title: str
    path: str = ""  # a module's, within the model
    repeats: int | None = None
    children: list[Op | Group] = field(default_factory=list)  # in forward order
    leaves: list[Op] = field(default_factory=list)  # those that nothing outside uses
    parent: Group | None = None

    @property
    def first(self) -> Op:
        return self.children[0].first

    @property
    def last(self) -> Op:
        return self.children[-1].last

    @property
    def members(self) -> list[Op | Group]:
        return [*self.leaves, *self.children]

    def adopt(self, children: list[Op | Group]) -> Group:
        self.children = children
        for child in children:
            child.parent = self
        return self


Item = Op | Group


def ops_in(item: Item) -> Iterator[Op]:
    stack = [item]
    while stack:
        item = stack.pop()
        if isinstance(item, Op):
            yield item
        else:
            stack += reversed(item.members)


def enclosing(item: Item) -> list[Group]:
    """The groups around an item, outermost first."""
    groups, group = [], item.parent
    while group is not None:
        groups.append(group)
        group = group.parent
    return groups[::-1]


class Graph:
    """Everything that some outputs were computed from."""

    def __init__(self, outputs: list[Node], model: nn.Module | None, names: Mapping[str, Tensor]) -> None:
        self.root = Group("module", type(model).__name__ if model is not None else "")
        self.remarks: list[str] = []
        self._modules = (
            {id(module): (path, module) for path, module in model.named_modules()} if model is not None else {}
        )
        self._groups: dict[int, Group] = {}
        named = {**dict(model.named_parameters() if model is not None else {}), **names}
        labels = {tensor._current_node(): name for name, tensor in named.items()}
        self._parameters = {parameter._node for parameter in model.parameters()} if model is not None else set()
        self.by_node = {node: Op(node, labels.get(node)) for node in ancestry(*outputs)}
        self.outputs = [self.by_node[node] for node in outputs]
        self.steps = [op for op in self.by_node.values() if not op.is_leaf]
        for index, op in enumerate(self.steps):
            op.index, op.inputs = index, [self.by_node[edge.target] for edge in op.node.edges]
            op.parent = self._group_of(op.node.scope)
            op.parent.children.append(op)

    def _group_of(self, scope: Scope) -> Group:
        """Each call makes a new scope tuple, so its identity tells two calls of one module apart."""
        if scope is None:
            return self.root
        if id(scope) not in self._groups:
            outer, label = self._group_of(scope[0]), scope[1]
            if not isinstance(label, int):
                group = Group("scope", label.name, outer.path, label.repeats, parent=outer)
            elif label in self._modules and self._modules[label][0]:
                path, module = self._modules[label]
                group = Group("module", type(module).__name__, path, parent=outer)
            else:  # the model itself, or a module outside it
                group = outer
            if group is not outer:
                outer.children.append(group)
            self._groups[id(scope)] = group
        return self._groups[id(scope)]

    def place_leaves(self) -> None:
        """Put each leaf into the innermost group that holds all of its uses."""
        homes: dict[Op, list[Group]] = {op: [self.root] for op in self.outputs if op.is_leaf}
        for op in self.steps:
            for leaf in (source for source in op.inputs if source.is_leaf):
                around = enclosing(op)
                if leaf.node not in self._parameters:  # an input does not belong to the module that happens to use it
                    around = [self.root, *takewhile(lambda group: group.kind != "module", around[1:])]
                homes[leaf] = [group for group, other in zip(homes.get(leaf, around), around) if group is other]
        for leaf, groups in homes.items():
            leaf.parent = groups[-1]
            leaf.parent.leaves.append(leaf)
