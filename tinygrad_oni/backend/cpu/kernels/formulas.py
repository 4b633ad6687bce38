"""Compiles formulas into inner loops, which `elementwise` and `rows` run."""

import hashlib
import inspect
from functools import partial
from typing import Any

import numba
import numpy as np

from ...types import Formula, RowFormula
from .compiler import Kernel
from .llvm.row_loop import emit_row
from .llvm.simd import result_count
from .llvm.ufunc_loop import emit_elementwise, loop_address


def compile_loop(formula: Formula, dtype: np.dtype[Any], arrays: int, numbers: int) -> Kernel:
    """A kernel that returns the address of the formula's inner loop, valid while the kernel lives."""
    function, code = formula.function, formula.function.__code__
    if isinstance(formula, RowFormula):
        emit = partial(emit_row, formula=formula)
    else:
        emit = partial(emit_elementwise, formula=function, results=result_count(function, arrays + numbers) or 1)
    find_loop = loop_address(emit, numba.from_dtype(dtype), arrays, numbers)

    def loop() -> int:
        return find_loop()

    identity = repr((code.co_qualname, code.co_firstlineno, list(code.co_positions()), code.co_code))
    name = hashlib.sha256(identity.encode()).hexdigest()[:12]
    called: list[Any] = [value for value in map(function.__globals__.get, code.co_names) if inspect.isfunction(value)]
    sources = sorted({inspect.getfile(part) for part in (function, *called)})
    return Kernel(loop, variant=f"{name}_{arrays}_{numbers}", sources=sources)
