"""Ops that users define with a forward and a backward of their own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .. import backend
from ..overrides import keep_class, rebuilt
from ..tensor import Tensor, wrap
from .aliasing import check_writable, set_history
from .mode import no_grad, state
from .record import is_recorded, record_outputs


class FunctionCtx:
    """Carries values from forward to backward. Tensors go through `save_for_backward`, the rest as attributes."""

    to_save: tuple[Tensor | None, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    materialize_grads = True
    _saved: tuple[Any, ...] | None = None
    _reads_once = False

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        saved = self.to_save or self._saved
        if saved is None:
            raise RuntimeError("saved_tensors is for backward, and with clear_saved_tensors_on_access for one read")
        if self._reads_once:
            self._saved = None
        return saved

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        if not all(tensor is None or isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError("save_for_backward takes only tensors and None: keep other values as attributes of ctx")
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """These are for `jvp`, which no backward pass calls, so none is kept."""

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that forward changed in place. It must return them."""
        self.dirty_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self.non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None instead of zeros for outputs that were not used."""
        self.materialize_grads = value


class Function:
    """Subclass it with static `forward(ctx, *inputs)` and `backward(ctx, *grads)` methods, and call `apply`.

    `backward`, or `vjp`, returns one gradient or None for each input. Written with tensor ops, it can be
    differentiated too. With a static `setup_context(ctx, inputs, output)`, `forward` takes no ctx.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    vjp: Callable[..., Any]
    setup_context: Callable[..., None] | None = None
    boxed_grads_call = False  # backward gets the gradients as one list
    clear_saved_tensors_on_access = False

    @classmethod
    def apply(cls, *inputs: Any, **named: Any) -> Any:
        if named or cls.setup_context is not None:
            inputs = _by_position(cls, inputs, named)
        ctx = FunctionCtx(tuple(isinstance(x, Tensor) and x.requires_grad for x in inputs))
        with no_grad():
            if cls.setup_context is None:
                result = cls.forward(ctx, *inputs)
            else:
                result = cls.forward(*inputs)
                cls.setup_context(ctx, inputs, result)
        results = list(result) if isinstance(result, tuple) else [result]
        for tensor in ctx.dirty_tensors:
            if not _among(tensor, results):
                raise RuntimeError(f"{cls.__name__}.forward must return the inputs that it marks as dirty")
            tensor._own_storage().mark_written()  # it may have gone through NumPy
            check_writable(tensor, *inputs)
        outputs = [
            x.detach() if isinstance(x, Tensor) and x.requires_grad and not _among(x, ctx.dirty_tensors) else x
            for x in results
        ]
        if is_recorded(*inputs):
            _attach(cls, ctx, inputs, results, outputs)
        return rebuilt(result, outputs) if isinstance(result, tuple) else outputs[0]


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def _by_position(function: type[Function], inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    """All of forward's inputs, with its defaults."""
    ctx = (None,) * (function.setup_context is None)
    bound = _signature(function.forward).bind(*ctx, *inputs, **named)
    bound.apply_defaults()
    if given := bound.kwargs.keys() & named.keys():
        raise TypeError(f"{function.__name__}.forward must take {', '.join(given)} by position, as backward answers so")
    return bound.args[len(ctx) :]


def _among(value: Any, group: Any) -> bool:
    return any(value is member for member in group)


def _attach(
    function: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...], results: list[Any], outputs: list[Any]
) -> None:
    """Enter the op into the graph, and put its differentiable results in their places among the outputs."""
    places = [
        place
        for place, x in enumerate(results)
        if isinstance(x, Tensor) and x.dtype.is_floating_point and not _among(x, ctx.non_differentiable)
    ]
    # Copies, since forward may have returned an input, a view of one, or something that it keeps.
    fresh = [wrap(backend.copy(results[place]._array)) for place in places]
    renamed = {
        id(results[place]): new
        for place, new in zip(places, fresh)
        if _among(results[place], ctx.dirty_tensors) or not _among(results[place], inputs)
    }
    if places:
        forms = [(x.shape, x._array.dtype) if isinstance(x, Tensor) else None for x in results]
        rule = functools.partial(_backward, function, ctx, places, forms)
        record_outputs(function.__name__, fresh, inputs, rule, *[renamed.get(id(x), x) for x in ctx.to_save])
    for place, new in zip(places, fresh):
        if _among(results[place], ctx.dirty_tensors):
            set_history(results[place], new)
        else:
            outputs[place] = new
            keep_class(new, results[place])
    for tensor in ctx.dirty_tensors:
        if _among(tensor, ctx.non_differentiable):
            set_history(tensor, tensor.detach())
    ctx.to_save = ctx.dirty_tensors = ctx.non_differentiable = ()  # the graph holds them now, and frees them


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
        upstream[place]
        if place in upstream
        else wrap(backend.full(form[0], 0, form[1]))
        if form and ctx.materialize_grads
        else None
        for place, form in enumerate(forms)
    ]
    rules = [rule for name in ("backward", "vjp") if (rule := getattr(function, name, None))]
    if len(rules) != 1:
        raise NotImplementedError(f"{function.__name__} must define either backward or vjp to be differentiated")
    ctx._saved, ctx._reads_once = saved, function.clear_saved_tensors_on_access
    try:
        result = rules[0](ctx, arguments) if function.boxed_grads_call else rules[0](ctx, *arguments)
    finally:
        ctx._saved = None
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
        saved = ctx._saved or ()
        result = no_grad()(backward)(ctx, *grads)
        if not state.recording:
            return result
        results = [
            x.detach() if isinstance(x, Tensor) else x for x in (result if isinstance(result, tuple) else [result])
        ]
        if tensors := [x for x in results if isinstance(x, Tensor)]:
            record_outputs("once_differentiable", tensors, [*grads, *saved], refuse)
        return tuple(results)

    return call
