"""Trading time for memory: a stretch of the graph is dropped, and recomputed when backward reaches it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import backend
from ..autograd.engine import BackwardPass, private_copy
from ..autograd.mode import enable_grad, state
from ..autograd.node import Node, ancestry, tick
from ..autograd.record import is_recorded, record_outputs
from ..generator import default_generator
from ..tensor import Tensor, wrap


def _items(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _stand_in(node: Node) -> Tensor:
    tensor = wrap(np.empty(0, node.dtype))
    tensor._node = node
    return tensor


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which returns a tensor or a tuple, without keeping what it saves for backward.

    Gradients reach everything that it uses, in any kind of backward pass, so both values of `use_reentrant` are served.
    """
    random_state, began = default_generator.get_state(), tick()
    result = function(*args, **kwargs)
    items = _items(result)
    nodes = {place: x._current_node() for place, x in enumerate(items) if is_recorded(x)}
    places = [place for place, node in nodes.items() if node and node.time > began]
    if not places:
        return result
    inputs = [node for node in ancestry(*[items[place]._node for place in places], since=began) if node.time < began]

    def recompute(grads: dict[int, Tensor], *_unchanged: Tensor) -> list[Tensor | None]:
        outside = default_generator.get_state()
        try:
            default_generator.set_state(random_state if preserve_rng_state else outside)
            again = _items(enable_grad()(function)(*args, **kwargs))
        finally:
            default_generator.set_state(outside)
        found: dict[Node, Tensor] = {}
        seeds = [(again[places[position]]._current_node(), grad) for position, grad in grads.items()]
        BackwardPass(state.recording, state.recording, since=began).run(
            seeds, lambda node, grad, _: found.update({node: grad})
        )
        return [private_copy(found[node]) if node in found else None for node in inputs]

    leaves = [node.owner() for node in inputs if node.owner]
    outputs = [wrap(backend.copy(items[place]._array)) for place in places]
    record_outputs(
        "checkpoint", outputs, [_stand_in(node) for node in inputs], recompute, *args, *kwargs.values(), *leaves
    )
    for place, output in zip(places, outputs):
        items[place] = output
    return items[0] if isinstance(result, Tensor) else items if isinstance(result, list) else tuple(items)


def checkpoint_sequential(functions: Iterable[Callable[[Any], Any]], segments: int, input: Any, **options: Any) -> Any:
    """Apply the functions in turn, with all of `segments` stretches but the last under `checkpoint`."""
    steps = list(functions)
    length = max(1, len(steps) // segments)

    def run(x: Any, start: int, end: int) -> Any:
        for step in steps[start:end]:
            x = step(x)
        return x

    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(run, input, start, start + length, **options)
    return run(input, last, len(steps))
