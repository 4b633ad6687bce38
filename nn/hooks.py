"""Calling a module that has hooks."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tinygrad_oni import backend
from tinygrad_oni.autograd.record import is_recorded, record_outputs, tensors_in
from tinygrad_oni.overrides import keep_class, rebuilt
from tinygrad_oni.tensor import Tensor, wrap

type Gradients = tuple[Tensor | None, ...]


def _intercept(values: tuple[Any, ...], on_gradients: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """The same values, whose gradients will pass through `on_gradients` all together."""
    places = [place for place, value in enumerate(values) if is_recorded(value)]
    if not places:
        return values
    copies = {place: wrap(backend.copy(values[place]._array)) for place in places}
    length = len(values)
    for place, copy in copies.items():
        keep_class(copy, values[place])

    def rule(grads: dict[int, Tensor]) -> list[Tensor | None]:
        by_place = {places[position]: grad for position, grad in grads.items()}
        results = on_gradients(tuple(by_place.get(place) for place in range(length)))
        return [None if (grad := results[place]) is None else grad.clone() for place in places]

    record_outputs("backward_hook", list(copies.values()), [values[place] for place in places], rule)
    return tuple(copies.get(place, value) for place, value in enumerate(values))


class HookOptions(NamedTuple):
    with_kwargs: bool = False
    always_call: bool = False


def call_with_hooks(module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    def options_of(key: int) -> HookOptions:
        found: HookOptions = module._hook_options.get(key, HookOptions())
        return found

    def after_forward(key: int) -> Any:
        given = (arguments, options) if options_of(key).with_kwargs else (arguments,)
        return waiting.pop(key)(module, *given, output)

    waiting, output = dict(module._forward_hooks), None
    try:
        for key, hook in list(module._forward_pre_hooks.items()):
            if options_of(key).with_kwargs:
                arguments, options = hook(module, arguments, options) or (arguments, options)
            elif (replacement := hook(module, arguments)) is not None:
                arguments = replacement if isinstance(replacement, tuple) else (replacement,)
        backward = _BackwardHooks(module) if module._backward_pre_hooks or module._backward_hooks else None
        arguments = backward.around_inputs(arguments) if backward else arguments
        output = module.forward(*arguments, **options)
        waiting = dict(module._forward_hooks)
        for key in list(waiting):
            output = output if (replacement := after_forward(key)) is None else replacement
    except Exception:
        for key in list(waiting):
            if options_of(key).always_call:
                after_forward(key)
        raise
    return backward.around_output(output) if backward else output


class _BackwardHooks:
    """Those of one call."""

    def __init__(self, module: Any) -> None:
        self.module, self.grad_output = module, list[Gradients]()
        self.before, self.after = list(module._backward_pre_hooks.values()), list(module._backward_hooks.values())

    def around_inputs(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        self.input_count, self.inputs_need_grad = len(arguments), is_recorded(*arguments)
        return _intercept(arguments, self._at_inputs) if self.after else arguments

    def around_output(self, output: Any) -> Any:
        if isinstance(output, tuple):
            return rebuilt(output, _intercept(output, self._at_outputs))
        if not isinstance(output, Tensor) and is_recorded(*tensors_in(output)):
            raise TypeError(
                f"backward hooks need a module that returns a tensor or a tuple, not {type(output).__name__}"
            )
        return _intercept((output,), self._at_outputs)[0]

    def _at_outputs(self, grad_output: Gradients) -> Gradients:
        for hook in self.before:
            grad_output = _replaced(grad_output, hook(self.module, grad_output))
        self.grad_output[:] = [grad_output]
        if not self.inputs_need_grad:
            self._at_inputs((None,) * self.input_count)
        return grad_output

    def _at_inputs(self, grad_input: Gradients) -> Gradients:
        if self.grad_output:
            grad_output = self.grad_output.pop()
            for hook in self.after:
                grad_input = _replaced(grad_input, hook(self.module, grad_input, grad_output))
        return grad_input


def _replaced(gradients: Gradients, answer: Any) -> Gradients:
    if answer is not None and not (isinstance(answer, tuple | list) and len(answer) == len(gradients)):
        raise RuntimeError(f"a backward hook must return None, or a tuple of {len(gradients)} gradients")
    return gradients if answer is None else tuple(answer)
