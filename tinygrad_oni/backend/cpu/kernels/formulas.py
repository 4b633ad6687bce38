"""Compiles formulas into inner loops, which `elementwise` and `rows` run."""

from functools import partial
from typing import Any

import numpy as np

from ...types import Formula, RowFormula
from .cache import digest
from .compiler import Kernel
from .llvm.memory import MAX_ITEMS
from .llvm.row_loop import emit_row
from .llvm.simd import result_count
from .llvm.ufunc_loop import emit_elementwise, emit_loop, loop_address, loop_text


def compile_loop(formula: Formula, dtype: np.dtype[Any], arrays: int, numbers: int) -> Kernel:
    """A kernel that returns the address of the formula's inner loop, valid while the kernel lives."""
    if isinstance(formula, RowFormula):
        results, emit = len(formula.results), partial(emit_row, formula=formula)
    else:
        results = result_count(formula.function, arrays + numbers) or 1
        emit = partial(emit_elementwise, formula=formula.function, results=results)
    if max(arrays + results, numbers) > MAX_ITEMS:
        raise ValueError(
            f"a formula can have {MAX_ITEMS} operands and results, and as many numbers, "
            f"but this one has {arrays + results} and {numbers}: split it"
        )
    add_loop = partial(emit_loop, emit=emit, bits=8 * dtype.itemsize, inputs=arrays, numbers=numbers)
    find_loop = loop_address(add_loop)

    def loop() -> int:
        return find_loop()

    # Its instructions name it, and so take in every constant, helper and closure that it uses.
    return Kernel(loop, variant=digest(loop_text(add_loop)))
