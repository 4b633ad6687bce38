"""Measures the gradient at every op, without touching `.grad` or using up the graph."""

import linecache
import math
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_oni import Tensor, backend, ones_like
from tinygrad_oni.autograd.engine import BackwardPass, FreedGraphError
from tinygrad_oni.autograd.node import Node
from tinygrad_oni.autograd.observers import Observer, has_nan

from .model import Graph, Op


class _Meter(Observer):
    def __init__(self, graph: Graph) -> None:
        self.by_node = graph.by_node
        self.first_nan: Op | None = None

    def entering(self, node: Node, grad: Any) -> None:
        if op := self.by_node.get(node):  # a checkpoint's inner pass has nodes of its own
            arrays = [backend.read(part._array) for part in (grad.values() if isinstance(grad, dict) else [grad])]
            with np.errstate(over="ignore"):
                op.grad_norm = math.sqrt(sum(np.square(array, dtype=float).sum() for array in arrays))
            op.grad_value = arrays[0].item() if [array.size for array in arrays] == [1] else None

    def leaving(self, node: Node, totals: list[Any]) -> None:
        if self.first_nan is None and any(map(has_nan, totals)):
            self.first_nan = self.by_node.get(node)


def source_of(op: Op) -> str | None:
    if not (source := op.noted("source")):
        return None
    return f"{Path(source[0]).name}:{source[1]}  {linecache.getline(*source).strip()}".rstrip()


def measure_gradients(graph: Graph, outputs: list[Tensor]) -> None:
    """Of the sum of all outputs."""
    seeds = [(op.node, ones_like(output)) for op, output in zip(graph.outputs, outputs)]
    try:
        with _Meter(graph) as meter:
            BackwardPass(keep_graph=True, create_graph=False).run(seeds, lambda *_: None)
    except FreedGraphError:
        raise FreedGraphError(
            "backward has freed the values that gradients are computed from. Draw the graph before calling backward(), "
            "call backward(retain_graph=True), or run the forward pass again"
        ) from None
    for op in graph.by_node.values():
        op.grad_norm = op.grad_norm or 0.0
    if sum(output.numel() for output in outputs) > 1:
        graph.remarks.append("Gradients are those of the sum of the output.")
    _blame(graph, meter.first_nan, any(map(has_nan, outputs)))


def _blame(graph: Graph, in_backward: Op | None, output_is_nan: bool) -> None:
    in_forward = next((op for op in graph.steps if op.noted("nan")), None)
    culprit, untraced = in_forward or in_backward, "run the forward pass under `with viz.trace():`"
    if output_is_nan and in_forward is None:
        graph.remarks.append(f"The forward pass made a NaN. To see where, {untraced}")
    elif culprit and (in_backward or output_is_nan):
        culprit.made_nan = True
        what = f"the result of {culprit.node.name}" if in_forward else f"the gradient of {culprit.node.name}"
        graph.remarks.append(
            f"The first NaN is {what}, at {source_of(culprit)}"
            if source_of(culprit)
            else f"The first NaN is {what}. To see its line, {untraced}"
        )
