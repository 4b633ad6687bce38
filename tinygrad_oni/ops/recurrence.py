"""A recurrent layer's walk along a sequence, as one op."""

from collections.abc import Iterator, Sequence
from typing import Any

from .. import backend
from ..arrays import transposed
from ..autograd.api import grad as gradients_of
from ..autograd.mode import state as mode
from ..autograd.record import record_outputs
from ..backend.types import Array
from ..tensor import Tensor, wrap
from .cells import Cell
from .matmul import product
from .pieces import stack


def scan(cell: Cell, projected: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> list[Tensor]:
    """Every step's h, and then the last state, for the input's part of the gates (L, N, gates * size).

    The state's part is h @ weight.T. Only a `separate` cell adds a bias to that.
    """
    _check(cell, projected, weight, bias, *state)
    size = weight._array.shape[1]
    dtype, (steps, rows, _) = projected._array.dtype, projected._array.shape
    mixed = backend.empty(projected._array.shape, dtype)
    addend = bias if cell.separate else projected
    backend.assign(mixed, backend.full((), 0, dtype) if addend is None else addend._array)
    history = [backend.empty((steps + 1, rows, size), dtype) for _ in state]
    states = list(map(backend.unstack, history))
    for past, start in zip(states, state):
        backend.assign(past[0], start._array)
    matrix = backend.for_many_products(transposed(weight._array))
    gates = map(backend.unstack, _gates(cell, projected._array, mixed))
    for total, before, after in zip(backend.unstack(mixed), zip(*gates, *states), zip(*[past[1:] for past in states])):
        _add_product(total, before[-cell.states], matrix)
        backend.update(cell.forward.kernel, after, before, ())
    every_h = backend.sliced(history[0], (slice(1, None),))
    outputs = [wrap(backend.copy(x)) for x in (every_h, *[past[-1] for past in states])]
    inputs = projected, weight, bias, *state
    record_outputs("recurrence", outputs, inputs, _gradients, cell, *inputs, wrap(mixed), *map(wrap, history))
    return outputs


def _check(cell: Cell, projected: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> None:
    given = [x for x in (projected, weight, bias, *state) if x is not None]
    width, size = weight._array.shape
    wanted = [(width,)] * (bias is not None) + [(projected._array.shape[1], size)] * cell.states
    if not width == projected._array.shape[2] == cell.gates * size or [x._array.shape for x in given[2:]] != wanted:
        raise RuntimeError(f"a recurrent layer cannot combine the shapes {[x.shape for x in given]}")
    if any(x.dtype is not projected.dtype for x in given):
        raise RuntimeError(f"a recurrent layer needs tensors of one dtype, but got {[x.dtype for x in given]}")


def _gates(cell: Cell, projected: Array, mixed: Array) -> list[Array]:
    size = mixed.shape[2] // cell.gates
    sources = (projected, mixed) if cell.separate else (mixed,)
    keys = [(..., slice(gate * size, (gate + 1) * size)) for gate in range(cell.gates)]
    return [backend.sliced(source, key) for source in sources for key in keys]


def _add_product(total: Array, a: Array, b: Array) -> None:
    if (result := backend.matmul(a, b, total, overwrite=True)) is not total:
        backend.assign(total, result)


def _last_step_first(sequences: Sequence[Array]) -> Iterator[tuple[Array, ...]]:
    return zip(*[backend.unstack(x)[::-1] for x in sequences])


def _gradients(grads: dict[int, Tensor], cell: Cell, *saved: Any) -> Sequence[Tensor | None]:
    inputs, (mixed, *history) = saved[: 3 + cell.states], [x._array for x in saved[3 + cell.states :]]
    if mode.recording:
        return _differentiable_gradients(grads, cell, inputs)
    (projected, weight, bias, *_), dtype = inputs, mixed.dtype
    before = [backend.sliced(past, (slice(-1),)) for past in history]
    h = before[0]
    upstream = grads[0]._array if 0 in grads else backend.expand(backend.full((), 0, dtype), h.shape)
    carried = tuple(
        backend.row_major_copy(grads[place]._array) if place in grads else backend.full(h.shape[1:], 0, dtype)
        for place in range(1, 1 + cell.states)
    )
    to_mixed = backend.empty(mixed.shape, dtype)
    to_projected = backend.empty(mixed.shape, dtype) if cell.separate else to_mixed
    read = *_gates(cell, projected._array, mixed), *before, upstream
    written, matrix = _gates(cell, to_projected, to_mixed), backend.for_many_products(weight._array)
    for (total,), known, found in zip(*map(_last_step_first, ([to_mixed], read, written))):
        backend.update(cell.backward, found + carried, known + carried, ())
        _add_product(carried[0], total, matrix)
    flat = backend.reshape(to_mixed, (h.shape[0] * h.shape[1], to_mixed.shape[2]))
    to_weight = backend.matmul(transposed(flat), backend.reshape(h, (flat.shape[0], h.shape[2])))
    to_bias = None if bias is None else wrap(backend.reshape(backend.reduce(backend.SUM, flat, (0,)), flat.shape[1:]))
    return wrap(to_projected), wrap(to_weight), to_bias, *map(wrap, carried)


def _differentiable_gradients(grads: dict[int, Tensor], cell: Cell, inputs: Sequence[Any]) -> list[Tensor | None]:
    """The walk again, op by op. The clones keep out any paths by which one input depends on another."""
    clones: list[Any] = [None if x is None else x.clone() for x in inputs]
    (projected, weight, bias, *state), hs = clones, []
    for step in projected:
        mixed = product(state[0], weight, flip_b=True, addend=bias if cell.separate else step)
        gates = [*(step.chunk(cell.gates, 1) if cell.separate else ()), *mixed.chunk(cell.gates, 1)]
        state = list(cell.forward.on_tensors(*gates, *state))
        hs.append(state[0])
    outputs, live = [stack(hs), *state], [x for x in clones if x is not None and x.requires_grad]
    found = gradients_of(
        [outputs[place] for place in grads], live, list(grads.values()), create_graph=True, allow_unused=True
    )
    return list(map(dict(zip(live, found)).get, clones))
