"""Trading time for memory: what a stretch of the graph saved is dropped, and recomputed when backward needs it."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ..autograd.mode import enable_grad, no_grad, state
from ..autograd.node import Node, Step, is_leaf, tick
from ..autograd.observers import Observer
from ..autograd.record import Absent, SavedOutput, saved_output, tensors_in
from ..backend.types import Array
from ..generator import default_generator
from ..ops.arguments import expect_choice
from ..ops.reductions import dot_over
from ..tensor import Tensor, wrap

type Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

TOLERANCE = 1e-4  # between a value and its recomputation, which another layout or thread count may round otherwise


class CheckpointError(RuntimeError):
    """A function cannot be run again as it was run at first."""


def noop_context_fn() -> Contexts:
    return contextlib.nullcontext(), contextlib.nullcontext()


class _Run(Observer):
    """The ops of one run of the function."""

    def __init__(self) -> None:
        self.began, self.nodes = tick(), list[Node]()

    def recorded(self, node: Node, result: Array) -> None:
        self.nodes.append(node)

    def droppable(self) -> Iterator[tuple[Node, Step, int]]:
        """Where tensors are saved, but for those that come from the graph outside, or that backward has to refuse."""
        steps = [(node, step) for node in self.nodes for step in node.steps()]
        for node, step in steps:
            for place, x in enumerate(step.saved):
                if isinstance(x, Tensor) and not _written_since(x, node.time):
                    source = x._current_node()
                    if source is None or source.time > self.began:
                        yield node, step, place


def _written_since(tensor: Tensor, time: int) -> bool:
    return tensor._storage is not None and tensor._storage.written > time


class _Summary(NamedTuple):
    """What is remembered of a dropped tensor, to tell whether it comes out the same again."""

    form: tuple[Any, ...]
    total: float
    length: float

    def matches(self, other: _Summary) -> bool:
        slack = TOLERANCE * self.length
        differs = abs(self.length - other.length) > slack
        differs |= abs(self.total - other.total) > slack * math.sqrt(math.prod(self.form[1]))
        return self.form == other.form and not differs


@no_grad()
def _summary(node: Node, saved: Tensor, with_values: bool) -> _Summary:
    form = node.name, saved._array.shape, saved.dtype
    if not with_values:
        return _Summary(form, 0, 0)
    x = wrap(saved._array)
    x = x if x.is_floating_point() else x.float()
    return _Summary(form, x.sum().item(), math.sqrt(dot_over(x, x, tuple(range(x.ndim)), ()).item()))


class _Stretch:
    """One checkpointed call. The edges that need it keep it alive."""

    def __init__(self, call: functools.partial[Any], contexts: Contexts, same_randomness: bool, check: bool) -> None:
        self.call, self.contexts, self.checks_values = call, contexts, check and same_randomness
        self.random_state = default_generator.get_state() if same_randomness else None
        self.summaries: list[_Summary] = []
        self.recomputed: dict[int, Tensor] = {}

    def run(self) -> Any:
        with self.contexts[0], _Run() as run:
            result = self.call()
        ended, targets = tick(), {edge.target for node in run.nodes for edge in node.edges}
        leaves = [node.owner() for node in targets if is_leaf(node) and node.owner]
        self.unchanged = [(x, run.began) for x in tensors_in([self.call.args, self.call.keywords])]
        self.unchanged += [(leaf, ended) for leaf in leaves if leaf is not None]
        for number, (node, step, place) in enumerate(list(run.droppable())):
            saved = step.saved[place]
            self.summaries.append(_summary(node, saved, self.checks_values))
            absent = Absent(functools.partial(self.restore, number, saved._node))
            step.saved = (*step.saved[:place], absent, *step.saved[place + 1 :])
        return result

    def restore(self, number: int, source: Node | None, _: Node) -> Tensor:
        if number not in self.recomputed:
            self._recompute()
        value = self.recomputed.pop(number)
        value._node = source  # so that a second derivative leads into the first run's graph
        return value

    def _recompute(self) -> None:
        if changed := [x.shape for x, time in self.unchanged if _written_since(x, time)]:
            raise CheckpointError(
                f"an argument or parameter of shape {changed[0]} of a checkpointed function has been modified "
                "in place, so the function cannot be run again: change a clone"
            )
        outside, observers = default_generator.get_state(), state.observers
        try:
            default_generator.set_state(outside if self.random_state is None else self.random_state)
            state.observers, state.dispatching = (), True
            with enable_grad(), self.contexts[1], _Run() as run:
                self.call()
        finally:
            state.observers, state.dispatching = observers, False
            if self.random_state is not None:
                default_generator.set_state(outside)
        saved = [(node, step.saved[place]) for node, step, place in run.droppable()]
        self._compare([_summary(node, x, self.checks_values) for node, x in saved])
        self.recomputed = {number: _outside_the_graph(x) for number, (_, x) in enumerate(saved)}

    def _compare(self, again: list[_Summary]) -> None:
        culprit = next(
            (first.form[0] for first, second in zip(self.summaries, again) if not first.matches(second)), None
        )
        if culprit or len(again) != len(self.summaries):
            raise CheckpointError(
                f"a checkpointed function gave other values when it was run again{f', at {culprit}' if culprit else ''}"
                ", so its gradient would be wrong. Was its mode switched, has something that it reads changed, or "
                'does it draw from another generator? To accept other values, pass determinism_check="none"'
            )


def _outside_the_graph(saved: Tensor) -> Tensor:
    if isinstance(saved, SavedOutput):
        return saved_output(saved, saved.position)
    bare = wrap(saved._array)
    bare._storage = saved._own_storage()
    return bare


def checkpoint(
    function: Callable[..., Any] | None = None,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    respect_saved_tensors_hooks: bool | None = None,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, without keeping what it saves for backward. Without a function, a decorator.

    `context_fn` gives two context managers, for the first run and for the second. The graph stays whole, which serves
    both values of `use_reentrant`. The second run always goes to the end, and an error always names the op.
    """
    expect_choice("determinism_check", determinism_check, "default", "none")

    def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not state.recording:
            return function(*args, **kwargs)
        bound = functools.partial(function, *args, **kwargs)
        return _Stretch(bound, context_fn(), preserve_rng_state, determinism_check == "default").run()

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(function, updated=())(lambda *args, **kwargs: call(function, *args, **kwargs))

    if function is not None:
        return call(function, *args, **kwargs)
    if args or kwargs:
        raise ValueError("checkpoint got arguments for a function, but no function")
    return decorate


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **options: Any,
) -> Any:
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
