"""Compiles each kernel once per dtype, from its annotations."""

from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import types
from numba.core.registry import cpu_target

from .cache import DiskCache
from .llvm.calls import caller
from .llvm.memory import argument_types
from .llvm.tile import Matrix

# Kernels neither allocate nor raise, so they need no reference counts and no checks.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


class Kernel:
    """A function that Python calls through `kernel.build(dtype)`, with no dispatch on types.

    `uses` lists the routines that it calls. A `variant` must name whatever shapes its code from outside the backend.
    """

    options: dict[str, bool] = {"nogil": True}  # noqa: RUF012

    def __init__(self, function: Callable[..., Any], uses: Sequence[Routine] = (), *, variant: str = "") -> None:
        self.function, self.uses = function, uses
        self.name = "_".join(filter(None, [function.__module__.rpartition(".")[2], function.__name__, variant]))
        self.builds: dict[np.dtype[Any], Any] = {}

    def build(self, dtype: np.dtype[Any]) -> Any:
        if dtype not in self.builds:
            for routine in self.uses:
                routine.build(dtype)
            self.builds[dtype] = self._compile(dtype)
        return self.builds[dtype].entry_point

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        known = argument_types(dtype)
        known["Matrix"] = types.NamedTuple([known["Pointer"], types.int64, types.int64], Matrix)
        annotations = self.function.__annotations__
        signature = tuple(known[kind.__name__] for name, kind in annotations.items() if name != "return")
        # The name becomes the machine code's symbol, which must differ between builds.
        self.function.__qualname__ = f"{self.name}_{dtype.name}"
        dispatcher = numba.njit(self.function, **_OPTIONS, **self.options)
        dispatcher._cache = DiskCache(self.function.__qualname__)
        dispatcher.compile(signature)
        return dispatcher.overloads[signature]


class Routine(Kernel):
    """A large function that kernels call like any other, but which is compiled only once."""

    options = {"no_cpython_wrapper": True}  # noqa: RUF012

    def __init__(self, function: Callable[..., Any], uses: Sequence[Routine] = ()) -> None:
        super().__init__(function, uses)
        self._call = caller(self._resolve)

    @property
    def _numba_type_(self) -> Any:
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._call)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.name} can only be called from jitted code")

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        compiled = super()._compile(dtype)
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        llvmlite.binding.add_symbol(self._symbol(dtype), address)
        return compiled

    def _symbol(self, dtype: np.dtype[Any]) -> str:
        return f"tinygrad_oni_{self.name}_{dtype.name}"

    def _resolve(self, arguments: tuple[Any, ...]) -> tuple[str, Any]:
        for dtype, compiled in self.builds.items():
            if all(self._fits(given, wanted) for given, wanted in zip(arguments, compiled.signature.args, strict=True)):
                return self._symbol(dtype), compiled.signature
        raise TypeError(f"{self.name} has no build for {arguments}: is it among the caller's `uses`?")

    @staticmethod
    def _fits(given: Any, wanted: Any) -> bool:
        return isinstance(wanted, types.Number | types.Boolean) or given == wanted


def kernel(*uses: Routine) -> Callable[[Callable[..., Any]], Kernel]:
    return lambda function: Kernel(function, uses)


def routine(*uses: Routine) -> Callable[[Callable[..., Any]], Routine]:
    return lambda function: Routine(function, uses)
