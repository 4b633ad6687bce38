"""Compiles each kernel once per dtype, from its annotations, and keeps the code on disk."""

import contextlib
import functools
import hashlib
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import caching, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .llvm.calls import caller
from .llvm.host import TARGET
from .llvm.memory import argument_types
from .llvm.tile import Matrix

# Kernels neither allocate nor raise, so they need no reference counts and no checks.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@functools.cache
def _source_digest(*other_files: str) -> str:
    files = [*sorted(Path(__file__).parent.rglob("*.py")), *map(Path, other_files)]
    return _digest(numba.__version__, *[file.read_bytes() for file in files])


class _Notice:
    """Tells a user at a terminal, once, why a first run pauses."""

    def __init__(self) -> None:
        self.since: float | None = None
        self.given = False

    def compiling(self) -> None:
        self.since = self.since or time.monotonic()
        if not self.given and time.monotonic() - self.since > 1.5 and sys.stderr and sys.stderr.isatty():
            self.given = True
            print("tinygrad_oni is compiling kernels for this machine. Later runs will reuse them.", file=sys.stderr)


_notice = _Notice()


class _OutsideThePackage(caching.CompileResultCacheImpl):
    """Beside the source, the files would outlive `pip uninstall`, and their folder would hide an editable install."""

    _locator_classes = caching.UserProvidedCacheLocator, caching.UserWideCacheLocator


class _DiskCache(caching.FunctionCache):
    """Numba's cache, with one file per build of a kernel.

    Numba's own misses changes in other modules, and lets processes that start together
    write different builds under one name.
    """

    _impl_class = _OutsideThePackage

    def __init__(self, function: Callable[..., Any], sources: Sequence[str]) -> None:
        super().__init__(function)
        self._stem = f"{function.__qualname__}.{_digest(TARGET, sys.implementation.cache_tag)}"
        self._build = f"{self._stem}.{_source_digest(*sources)}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._build, None)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        return self._build

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except pickle.UnpicklingError, EOFError:  # cut short, as by a power failure
            compiled = None
            with contextlib.suppress(OSError):
                self._cache_file.flush()
        if compiled is None:
            _notice.compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, pickle.UnpicklingError, EOFError):  # costs only the next start's time
            for file in Path(self.cache_path).glob(f"{self._stem}.*"):
                if not file.name.startswith(self._build):
                    file.unlink(missing_ok=True)
            super().save_overload(signature, compiled)


class Kernel:
    """A function that Python calls through `kernel.build(dtype)`, with no dispatch on types.

    `uses` lists the routines that it calls, and `sources` any file outside this package that shapes its code.
    """

    options: dict[str, bool] = {"nogil": True}  # noqa: RUF012

    def __init__(
        self,
        function: Callable[..., Any],
        uses: Sequence[Routine] = (),
        *,
        variant: str = "",
        sources: Sequence[str] = (),
    ) -> None:
        self.function, self.uses, self.sources = function, uses, sources
        self.name = "_".join(filter(None, [function.__module__.rpartition(".")[2], function.__name__, variant]))
        self.builds: dict[np.dtype[Any], Any] = {}

    def build(self, dtype: np.dtype[Any]) -> Any:
        with global_compiler_lock:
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
        with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write to
            dispatcher._cache = _DiskCache(self.function, self.sources)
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
