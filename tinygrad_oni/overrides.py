"""`__torch_function__`: how a subclass of Tensor sees the ops on its instances, and passes its class on to results.

Until such a class is defined, methods pay nothing for this, and functions one test.
"""

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .autograd.mode import state
from .tensor import Tensor

# Not ops: Python calls them in places where a handler could not expect it.
_NOT_DISPATCHED = {"__copy__", "__deepcopy__", "__reduce__", "as_subclass"}
_TENSOR_PROPERTIES = "T", "mT", "data"

_in_use = False


def overridable[Function: Callable[..., Any]](function: Function) -> Function:
    """The public form of a function of tensors."""

    @functools.wraps(function)
    def public(*arguments: Any, **options: Any) -> Any:
        if _in_use and state.dispatching and (handlers := _handlers([*arguments, *options.values()])):
            return _dispatch(public, handlers, arguments, options)
        return function(*arguments, **options)

    return public  # type: ignore[return-value]


def publish(namespace: dict[str, Any], home: str) -> None:
    """Make overridable each function of a package that was defined under `home`."""
    public: dict[Any, Any] = {}
    for name, value in list(namespace.items()):
        if isinstance(value, types.FunctionType) and value.__module__.startswith(home) and not name.startswith("_"):
            namespace[name] = public.setdefault(value, overridable(value))
            # Pickle finds a function by these two.
            namespace[name].__module__, namespace[name].__qualname__ = namespace["__name__"], name


def _notice_subclass(kind: type[Tensor], /, **options: Any) -> None:
    global _in_use
    super(Tensor, kind).__init_subclass__(**options)
    if hasattr(kind, "__torch_dispatch__"):
        raise TypeError(f"{kind.__name__} defines __torch_dispatch__, which is never called: use __torch_function__")
    if kind.__torch_function__ is not None and not _in_use:
        _in_use = True
        for name, member in list(vars(Tensor).items()):
            is_public = name not in _NOT_DISPATCHED and (name.startswith("__") or not name.startswith("_"))
            if isinstance(member, types.FunctionType) and is_public:
                setattr(Tensor, name, overridable(member))
            elif name in _TENSOR_PROPERTIES:
                setattr(Tensor, name, member.getter(overridable(member.fget)))


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list | tuple) else [value]


def _handlers(values: Iterable[Any]) -> list[type[Tensor]]:
    """The classes to ask: from left to right, but each before its base classes."""
    found: list[type[Tensor]] = []
    for kind in dict.fromkeys(map(type, _flattened(values))):
        if kind is not Tensor and getattr(kind, "__torch_function__", None) is not None:
            found.insert(next((i for i, other in enumerate(found) if issubclass(kind, other)), len(found)), kind)
    return found


def _dispatch(function: Any, handlers: list[type[Tensor]], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    for kind in handlers:
        result = kind.__torch_function__(function, tuple(handlers), arguments, options)
        if result is not NotImplemented:
            return result
    if function.__name__.startswith("__"):  # an operator, whose other operand now gets its turn
        return NotImplemented
    names = ", ".join(kind.__name__ for kind in handlers)
    raise TypeError(f"no __torch_function__ of {names} implements {function.__name__}")


def _call_as(kind: type[Tensor], func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
    """Called in place of any op that is given an instance of a subclass. This one gives results of that class."""
    if not all(issubclass(kind, other) for other in types):
        return NotImplemented
    was_dispatching, state.dispatching = state.dispatching, False
    try:
        options = kwargs or {}
        return _converted(func(*args, **options), kind, set(map(id, _flattened([*args, *options.values()]))))
    finally:
        state.dispatching = was_dispatching


Tensor.__init_subclass__ = classmethod(_notice_subclass)  # type: ignore[assignment,method-assign]
Tensor.__torch_function__ = classmethod(_call_as)


def _converted(result: Any, kind: type[Tensor], given: set[int]) -> Any:
    if isinstance(result, Tensor) and not isinstance(result, kind):
        if id(result) in given:
            return result.as_subclass(kind)
        result.__class__ = kind
    elif isinstance(result, list | tuple) and any(isinstance(item, Tensor) for item in result):
        return rebuilt(result, [_converted(item, kind, given) for item in result])
    return result


def keep_class(new: Tensor, model: Tensor) -> None:
    """Give a new tensor the class that an op on the model would give its result."""
    if type(model).__torch_function__ is not None:
        new.__class__ = type(model)


def rebuilt(model: Any, items: Iterable[Any]) -> Any:
    """The items in a sequence of the model's class."""
    return model._make(items) if hasattr(model, "_fields") else type(model)(items)
