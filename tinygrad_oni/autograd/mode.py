"""Whether operations are recorded. Each thread has its own setting."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, cast, overload

type Scope = tuple[Scope, int | scope] | None  # the enclosing one, and a module's id or a label


class _State(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.dispatching = True  # to `__torch_function__`
        self.scope: Scope = None
        self.observers: tuple[Any, ...] = ()  # see `observers.Observer`
        self.after_backward: dict[int, Callable[[], None]] = {}  # hooks may add work for the end of the pass
        self.outer_modes: list[bool] = []


state = _State()


class scope:
    """Group the ops in a `with` block under a name, in pictures. One with `repeats` is drawn as a single box."""

    __slots__ = ("name", "repeats")

    def __init__(self, name: str, repeats: int | None = None) -> None:
        self.name, self.repeats = name, repeats

    def __enter__(self) -> Self:
        state.scope = state.scope, self
        return self

    def __exit__(self, *exception: object) -> None:
        state.scope = state.scope and state.scope[0]


def is_grad_enabled() -> bool:
    return state.recording


class _GradMode:
    """A context manager and a decorator."""

    mode: bool

    def __enter__(self) -> None:
        state.outer_modes.append(state.recording)
        state.recording = self.mode

    def __exit__(self, *exception: object) -> None:
        state.recording = state.outer_modes.pop()

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        @functools.wraps(function)
        def iterate(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its consumer does.
            generator = function(*arguments, **options)
            resume, value = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:  # GeneratorExit too, so that its cleanup runs in this mode
                    resume, value = generator.throw, error

        return cast(Function, iterate if inspect.isgeneratorfunction(function) else call)


class no_grad(_GradMode):
    """Stop recording, within a `with` block or a decorated function."""

    mode = False

    @overload
    def __new__(cls) -> Self: ...
    @overload
    def __new__[Function: Callable[..., Any]](cls, function: Function) -> Function: ...  # type: ignore[misc]
    def __new__(cls, function: Any = None) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)


class enable_grad(no_grad):
    """Record again inside `no_grad`."""

    mode = True


class inference_mode(_GradMode):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = state.recording and not mode


class set_grad_enabled(_GradMode):
    """Set the mode from now on or, in a `with` statement, for that block."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self._before: bool | None = state.recording
        state.recording = self.mode

    def _undo_call(self) -> None:
        if self._before is not None:
            state.recording, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        self._undo_call()
        return super().__call__(function)
