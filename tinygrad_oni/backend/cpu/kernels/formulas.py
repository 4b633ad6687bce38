"""Compiles expressions into inner loops, which `elementwise` and `rows` run."""

from functools import partial

from ...expression import Expression, RowFormula, as_function
from ...types import DType
from .cache import digest
from .compiler import Kernel
from .llvm.memory import MAX_ITEMS
from .llvm.row_loop import emit_row
from .llvm.ufunc_loop import emit_elementwise, loop_address


def compile_loop(expression: Expression, row_results: tuple[int, ...] | None, dtype: DType, numbers: int) -> Kernel:
    """A kernel that returns the address of the expression's inner loop, valid while the kernel lives."""
    function, arrays, results = as_function(expression), expression.inputs - numbers, len(expression.results)
    if max(arrays + results, numbers) > MAX_ITEMS:
        raise ValueError(
            f"a formula can have {MAX_ITEMS} operands and results, and as many numbers, "
            f"but this one has {arrays + results} and {numbers}: split it"
        )
    if row_results is None:
        emit = partial(emit_elementwise, formula=function, results=results)
    else:
        emit = partial(emit_row, formula=RowFormula(function, row_results))
    find_loop = loop_address(emit, 8 * dtype.itemsize, arrays, numbers)

    def loop() -> int:
        return find_loop()

    return Kernel(loop, variant=digest(expression, row_results, numbers))
