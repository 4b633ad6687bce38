"""Sending each call of the interface to the backend for its arrays.

While NumPy's is the only kind of array, the names in `backend` are the CPU's own functions, so the seam costs nothing.
`use_kind` replaces them with ones that look at their arguments. That is why callers write `backend.name(...)`.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .cpu import calls as cpu

CALLS: dict[str, Callable[..., Any]] = {}  # as `interface.py` declares them

_kinds: list[tuple[type, Any]] = []  # with their backends. A later kind may wrap an earlier one, so it goes first
_changing = threading.Lock()


class _Maker(threading.local):
    """The backend for calls that are given no array."""

    backend: Any = cpu


_maker = _Maker()


def call[Function: Callable[..., Any]](declaration: Function) -> Function:
    CALLS[declaration.__name__] = declaration
    implementation: Function = getattr(cpu, declaration.__name__)
    return implementation


def _types_in(values: Iterable[Any]) -> Iterator[type]:
    for value in values:
        yield from _types_in(value) if isinstance(value, tuple | list) else [type(value)]


def _dispatch(name: str, *arguments: Any, **options: Any) -> Any:
    present = set(_types_in([*arguments, *options.values()]))
    plain = cpu if np.ndarray in present and name != "from_numpy" else _maker.backend
    chosen = next((backend for kind, backend in reversed(_kinds) if kind in present), plain)
    return getattr(chosen, name)(*arguments, **options)


def _set_kinds(change: Callable[[], object]) -> None:
    with _changing:
        change()
        for name in CALLS:
            function = functools.partial(_dispatch, name) if _kinds else getattr(cpu, name)
            setattr(sys.modules[__package__], name, function)


@contextlib.contextmanager
def use_kind(kind: type, backend: Any) -> Iterator[None]:
    """Within this block, calls on arrays of that class go to its backend, which also makes this thread's new arrays."""
    if missing := [name for name in CALLS if not hasattr(backend, name)]:
        raise TypeError(f"the backend for {kind.__name__} lacks {', '.join(missing)}")
    _set_kinds(lambda: _kinds.append((kind, backend)))
    outer, _maker.backend = _maker.backend, backend
    try:
        yield
    finally:
        _maker.backend = outer
        _set_kinds(lambda: _kinds.remove((kind, backend)))
