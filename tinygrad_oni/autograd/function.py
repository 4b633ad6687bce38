"""Ops that users define with a forward and a backward of their own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import backend
from ..tensor import Tensor, wrap
from .aliasing import check_writable, set_history
from .mode import no_grad, state
from .record import is_recorded, record_outputs


class FunctionCtx:
    """Carries values from forward to backward. Tensors go through `save_for_backward`, the rest as attributes."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        if not all(tensor is None or isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError("save_for_backward takes only tensors and None: keep other values as attributes of ctx")
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that forward changed in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None instead of zeros for outputs that were not used."""
        self._materialize = value


class Function:
    """Subclass it with static `forward(ctx, *inputs)` and `backward(ctx, *grads)` methods, and call `apply`.

    `backward` returns one gradient or None for each input. Written with tensor ops, it can be differentiated too.
    With a static `setup_context(ctx, inputs, output)`, `forward` takes no ctx.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    setup_context: Callable[..., None] | None = None

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        ctx = FunctionCtx(tuple(isinstance(x, Tensor) and x.requires_grad for x in inputs))
        with no_grad():
            if cls.setup_context is None:
                result = cls.forward(ctx, *inputs)
            else:
                result = cls.forward(*inputs)
                cls.setup_context(ctx, inputs, result)
        if not is_recorded(*inputs):
            return result
        outputs = _attach(cls, ctx, inputs, list(result) if isinstance(result, tuple) else [result])
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _among(value: Any, group: Any) -> bool:
    return any(value is member for member in group)


def _attach(function: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...], results: list[Any]) -> list[Any]:
    """Enter the op into the graph, and return its outputs."""
    for tensor in ctx._dirty:
        if not _among(tensor, results):
            raise RuntimeError(f"{function.__name__}.forward must return the inputs that it marks as dirty")
        check_writable(tensor, *inputs)
    places = [
        place
        for place, x in enumerate(results)
        if isinstance(x, Tensor) and x.dtype.is_floating_point and not _among(x, ctx._constant)
    ]
    # Copies, since forward may have returned an input, a view of one, or something that it keeps.
    fresh = [wrap(backend.copy(results[place]._array)) for place in places]
    renamed = {id(results[place]): new for place, new in zip(places, fresh) if not _among(results[place], inputs)}
    renamed |= {id(results[place]): new for place, new in zip(places, fresh) if _among(results[place], ctx._dirty)}
    saved = [renamed.get(id(x), x) for x in ctx.saved_tensors]
    forms = [(x.shape, x._array.dtype) if isinstance(x, Tensor) else None for x in results]
    outputs = [x.detach() if isinstance(x, Tensor) and x.requires_grad else x for x in results]
    if places:
        rule = functools.partial(_backward, function, ctx, places, forms)
        record_outputs(function.__name__, fresh, inputs, rule, *saved)
    for place, new in zip(places, fresh):
        outputs[place] = new
        if _among(results[place], ctx._dirty):
            outputs[place] = results[place]
            set_history(results[place], new)
    ctx.saved_tensors = ctx._dirty = ctx._constant = ()  # the graph holds them now, and frees them
    return outputs


def _backward(
    function: type[Function],
    ctx: FunctionCtx,
    places: list[int],
    forms: list[Any],
    grads: dict[int, Tensor],
    *saved: Any,
) -> list[Tensor | None]:
    upstream = {places[position]: grad.clone() for position, grad in grads.items()}  # backward may write to them
    arguments = [
        upstream[place] if place in upstream else wrap(np.zeros(*form)) if form and ctx._materialize else None
        for place, form in enumerate(forms)
    ]
    ctx.saved_tensors = saved
    try:
        result = function.backward(ctx, *arguments)
    finally:
        ctx.saved_tensors = ()
    gradients, count = list(result) if isinstance(result, tuple | list) else [result], len(ctx.needs_input_grad)
    if len(gradients) < count or any(extra is not None for extra in gradients[count:]):
        raise RuntimeError(f"{function.__name__}.backward returned {len(gradients)} gradients for {count} inputs")
    for gradient in gradients:
        if isinstance(gradient, Tensor):
            gradient._own_storage()  # the user may still hold it, so the engine must not add into it
        elif gradient is not None:
            raise TypeError(f"{function.__name__}.backward must return tensors or None, not {type(gradient).__name__}")
    return gradients


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a backward that cannot be differentiated, so that trying to raises instead of giving zeros."""

    def refuse(*_: Any) -> None:
        raise RuntimeError(f"{backward.__qualname__} is marked once_differentiable, but was differentiated")

    @functools.wraps(backward)
    def call(ctx: FunctionCtx, *grads: Any) -> Any:
        result = no_grad()(backward)(ctx, *grads)
        if not state.recording:
            return result
        results = [
            x.detach() if isinstance(x, Tensor) else x for x in (result if isinstance(result, tuple) else [result])
        ]
        if tensors := [x for x in results if isinstance(x, Tensor)]:
            record_outputs("once_differentiable", tensors, [*grads, *ctx.saved_tensors], refuse)
        return tuple(results)

    return call
