"""A kind of array that offers nothing but the interface. `pytest --hidden-arrays` runs any tests on it."""

import functools
from types import SimpleNamespace

import numpy as np

from tinygrad_oni import backend
from tinygrad_oni.backend.cpu import calls as cpu
from tinygrad_oni.backend.dispatch import CALLS


class Hidden:
    __slots__ = ("__weakref__", "_contents", "dtype", "ndim", "shape", "size", "strides")

    def __init__(self, array):
        self._contents = array
        for name in "dtype", "ndim", "shape", "size", "strides":
            setattr(self, name, getattr(array, name))

    def __bool__(self):
        raise TypeError("a hidden array has no truth value")

    def __array__(self, *arguments, **options):
        raise TypeError("NumPy cannot see a hidden array")


def opened(value, given):
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array has come among the hidden ones")
    if isinstance(value, Hidden):
        given[id(value._contents)] = value
        return value._contents
    is_plain_sequence = isinstance(value, tuple | list) and not hasattr(value, "_fields")
    return type(value)([opened(item, given) for item in value]) if is_plain_sequence else value


def closed(value, given):
    """A call that returns one of its arguments gives the same hidden array back."""
    if isinstance(value, np.ndarray):
        return given[id(value)] if id(value) in given else Hidden(value)
    assert not isinstance(value, np.generic), "the interface returns no NumPy scalars"
    return type(value)([closed(item, given) for item in value]) if isinstance(value, tuple | list) else value


def call(name, *arguments, **options):
    if name == "from_numpy":
        return Hidden(*arguments)
    given = {}
    result = getattr(cpu, name)(*opened(arguments, given), **{key: opened(x, given) for key, x in options.items()})
    return result if name in ("read", "to_numpy") else closed(result, given)


def hidden_arrays():
    return backend.use_kind(Hidden, SimpleNamespace(**{name: functools.partial(call, name) for name in CALLS}))
