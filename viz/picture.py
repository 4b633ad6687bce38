"""`graph` and `make_dot`."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinygrad_oni import Tensor, nn
from tinygrad_oni.autograd.record import tensors_in
from tinygrad_oni.ops.arguments import expect_choice
from tinygrad_oni.utils.files import write_atomically

from .dot import Digraph, to_dot
from .folding import View
from .gradients import measure_gradients
from .labels import Labeller
from .model import Graph
from .page import to_html
from .structure import add_structure

MAX_NODES = 200


class Picture:
    """Shows itself in Jupyter. `dot` is a `graphviz.Digraph`."""

    def __init__(self, view: View, labeller: Labeller, direction: str) -> None:
        self.view, self.labeller, self.dot = view, labeller, to_dot(view, labeller, direction)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .svg, .png, .pdf, .dot or .html."""
        kind = Path(path).suffix.lower()
        expect_choice("the file's ending", kind, ".svg", ".png", ".pdf", ".dot", ".html")
        if kind in (".dot", ".html"):
            content = (self.dot.source if kind == ".dot" else to_html(self.view, self.labeller)).encode()
        else:
            dot = self.dot.copy()
            dot.graph_attr |= {"dpi": "144", "size": "100,100"} if kind == ".png" else {}
            content = dot.pipe(kind[1:])
        write_atomically(path, content)

    def _repr_svg_(self) -> Any:
        return self.dot.pipe("svg", encoding="utf-8")


def _read(
    output: Any, model: nn.Module | None, names: Mapping[str, Tensor] | None, max_nodes: int
) -> tuple[Graph, list[Tensor]]:
    outputs = {node: x for x in tensors_in(output) if (node := x._current_node())}
    if not outputs:
        raise ValueError("there is no graph to draw: the output must require grad, and not be computed under no_grad")
    if not (model is None or isinstance(model, nn.Module)):
        raise TypeError(f"model must be a Module, not {type(model).__name__}: pass a dict of tensors as names=")
    found = Graph(list(outputs), model, names or {})
    add_structure(found, max_nodes)
    return found, list(outputs.values())


def graph(
    output: Any,
    model: nn.Module | None = None,
    *,
    names: Mapping[str, Tensor] | None = None,
    color: str | None = None,
    depth: int | None = None,
    collapse: str | Sequence[str] = (),
    unroll: bool | None = None,
    direction: str = "TB",
    max_nodes: int = MAX_NODES,
) -> Picture:
    """A picture of how a tensor, or several, were computed.

    `model` names the parameters and boxes the modules, and `names` labels other tensors. `color` is "gradient",
    or after profiling "time" or "memory". Modules and scopes from `depth` on are closed, as are those whose path,
    class or name matches a pattern in `collapse`. `unroll` shows every round of a repeat, which colours imply.
    """
    expect_choice("color", color, None, "gradient", "time", "memory")
    expect_choice("direction", direction, "TB", "LR", "BT", "RL")
    if max_nodes < 2:
        raise ValueError(f"max_nodes must be at least 2, but got {max_nodes}")
    found, outputs = _read(output, model, names, max_nodes)
    if color == "gradient":
        measure_gradients(found, outputs)
    elif all(op.node.value is not None for op in found.by_node.values()):
        with contextlib.suppress(RuntimeError):  # after backward, scalars are still worth drawing
            measure_gradients(found, outputs)
    for op in found.by_node.values():
        leaf = op.node.owner() if op.node.owner else None
        if op.grad_norm is None and leaf is not None and leaf.grad is not None and leaf.numel() == 1:
            op.grad_value = leaf.grad.item()
    patterns = [collapse] if isinstance(collapse, str) else collapse
    view = View(found, depth, patterns, color is not None if unroll is None else unroll, max_nodes)
    return Picture(view, Labeller(found, color), direction)


def make_dot(
    var: Any,
    params: Mapping[str, Tensor] | None = None,
    show_attrs: bool = False,
    show_saved: bool = False,
    max_attr_chars: int = 50,
) -> Digraph:
    """torchviz's function: every op, with `params` naming the leaves, and optionally what each op saves."""
    found, _ = _read(var, None, params, MAX_NODES)
    return to_dot(
        View(found, None, (), True, MAX_NODES), Labeller(found, None, show_attrs, show_saved, max_attr_chars), "TB"
    )
