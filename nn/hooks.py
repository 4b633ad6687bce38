"""The hooks of one module."""

from collections.abc import Callable
from typing import Any

from tinygrad_oni import backend
from tinygrad_oni.autograd.record import is_recorded, record_outputs
from tinygrad_oni.tensor import Tensor, wrap

type Gradients = tuple[Tensor | None, ...]


def _intercept(values: tuple[Any, ...], on_gradients: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """The same values, whose gradients will pass through `on_gradients` all together."""
    places = [place for place, value in enumerate(values) if is_recorded(value)]
    if not places:
        return values
    copies = {place: wrap(backend.copy(values[place]._array)) for place in places}
    length = len(values)

    def rule(grads: dict[int, Tensor]) -> list[Tensor | None]:
        by_place = {places[position]: grad for position, grad in grads.items()}
        results = on_gradients(tuple(by_place.get(place) for place in range(length)))
        return [None if (grad := results[place]) is None else grad.clone() for place in places]

    record_outputs("backward_hook", list(copies.values()), [values[place] for place in places], rule)
    return tuple(copies.get(place, value) for place, value in enumerate(values))


class Hooks:
    def __init__(self) -> None:
        self.before: dict[int, Callable[..., Any]] = {}
        self.after: dict[int, Callable[..., Any]] = {}
        self.backward: dict[int, Callable[..., Any]] = {}

    def call(self, module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        for hook in list(self.before.values()):
            replacement = hook(module, arguments)
            if replacement is not None:
                arguments = replacement if isinstance(replacement, tuple) else (replacement,)
        if self.backward:
            return self._call_with_backward_hooks(module, arguments, options)
        return self._forward(module, arguments, options)

    def _forward(self, module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        output = module.forward(*arguments, **options)
        for hook in list(self.after.values()):
            replacement = hook(module, arguments, output)
            output = output if replacement is None else replacement
        return output

    def _call_with_backward_hooks(self, module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        waiting: list[Gradients] = []
        argument_count, inputs_need_grad = len(arguments), is_recorded(*arguments)

        def at_inputs(grad_input: Gradients) -> Gradients:
            if waiting:
                grad_output = waiting.pop()
                for hook in list(self.backward.values()):
                    grad_input = hook(module, grad_input, grad_output) or grad_input
            return grad_input

        def at_outputs(grad_output: Gradients) -> Gradients:
            waiting[:] = [grad_output]
            if not inputs_need_grad:
                at_inputs((None,) * argument_count)
            return grad_output

        output = self._forward(module, _intercept(arguments, at_inputs), options)
        return _intercept(output, at_outputs) if isinstance(output, tuple) else _intercept((output,), at_outputs)[0]
