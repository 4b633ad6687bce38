"""One mechanism for elementwise work: an inner loop, NumPy's or a formula's, run on all threads."""

import ctypes
import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..expression import Expression, Formula
from ..shapes import broadcast_shape
from ..types import DType, Elementary, NDArray, Scalar
from .buffers import empty, empty_like
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET
from .threads import current_team

# Below these sizes NumPy is as quick, and nothing has to be compiled.
SMALLEST_THREADED = 1 << 14
SMALLEST_FUSED = 64

_UFUNCS = {name: getattr(np, name) for name in typing.get_args(Elementary.__value__)}
_run_loop = Kernels("elementwise", "run_loop")

type Loop = tuple[int, int, DType, Callable[..., bool]]  # its address, its data, its result's dtype, and what runs it


class _UFuncHeader(ctypes.Structure):
    """The start of PyUFuncObject, as NumPy's ufuncobject.h declares it."""

    _fields_ = (
        ("object", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_ssize_t)),
        ("data", ctypes.POINTER(ctypes.c_ssize_t)),
    )


@functools.cache
def _numpy_loop(ufunc: np.ufunc, dtype: DType) -> Loop | None:
    """The loop that NumPy runs on floats of this dtype."""
    header = _UFuncHeader.from_address(id(ufunc))
    for index, signature in enumerate(ufunc.types if dtype in KERNEL_DTYPES else []):
        if signature.startswith(dtype.char * ufunc.nin + "->") and header.functions[index]:
            data = header.data[index] if header.data else 0
            return header.functions[index], data, np.dtype(signature[-1]), _run_loop[dtype]
    return None


def _run(loop: Loop, operands: Sequence[NDArray | Scalar], model: NDArray) -> NDArray:
    """The result is laid out like `model` or, if that is not of full size, like the first operand that is."""
    address, data, dtype, launch = loop
    board, inputs = current_team().board, len(operands)
    if (contiguous := model.flags.c_contiguous) or 0 not in model.strides:
        result = empty(model.shape, dtype) if contiguous else empty_like(model, dtype)
        if launch(board, address, data, (*operands, result), inputs, inputs + 1, ()):
            return result
    arrays = [x for x in operands if type(x) is ndarray]
    shape = broadcast_shape(*[x.shape for x in arrays])
    models = [x for x in arrays if x.shape == shape and 0 not in x.strides]
    result = empty_like(models[0], dtype) if models else empty(shape, dtype)
    launch(board, address, data, (*operands, result), inputs, inputs + 1, ())
    return result


def apply(function: Elementary, *operands: NDArray | Scalar) -> NDArray:
    ufunc = _UFUNCS[function]
    for operand in operands:
        if type(operand) is ndarray and operand.size >= SMALLEST_THREADED:
            loop = _numpy_loop(ufunc, operand.dtype)
            if loop:
                return _run(loop, operands, operand)
    return _with_numpy(ufunc, operands, None)


def _with_numpy(function: Callable[..., Any], operands: Sequence[Any], dtype: DType | None) -> NDArray:
    try:
        return np.asarray(QUIET.copy().run(function, *operands), dtype)
    except ValueError:
        broadcast_shape(*[x.shape for x in operands if type(x) is ndarray])
        raise


def add_into(target: NDArray, other: NDArray) -> None:
    """`target += other`, for arrays of one dtype that do not overlap."""
    if target.size >= SMALLEST_THREADED and target.dtype in KERNEL_DTYPES:
        update(_sum, (target,), (target, other), ())
    else:
        QUIET.copy().run(np.add, target, other, target)


def copy_elements(source: Any, target: NDArray) -> None:
    """`target[...] = source`, for a number or an array that does not overlap the target."""
    if target.size >= SMALLEST_THREADED and getattr(source, "dtype", target.dtype) == target.dtype in KERNEL_DTYPES:
        update(_same, (target,), (source,), ())
    else:
        QUIET.copy().run(np.copyto, target, source, "unsafe")


@functools.cache
def _kernels_for(expression: Expression, row_results: tuple[int, ...] | None, dtype: DType, numbers: int) -> Kernels:
    """Equal formulas share their code, which lives as long as this."""
    return Kernels("formulas", "compile_loop", expression, row_results, dtype, numbers)


def loop_of(formula: Formula, dtype: DType, arrays: int, numbers: int) -> Loop:
    key = dtype, arrays, numbers
    if key not in formula.compiled:
        if dtype not in KERNEL_DTYPES:
            raise TypeError(f"this needs float32 or float64 values, but got {dtype}")
        expression, row_results = formula.expression(dtype, arrays + numbers), getattr(formula, "results", None)
        formula.compiled[key] = (
            _kernels_for(expression, row_results, dtype, numbers)[dtype](),
            0,
            dtype,
            _run_loop[dtype],
        )
    loop: Loop = formula.compiled[key]
    return loop


def evaluate(formula: Formula, operands: Sequence[NDArray | Scalar]) -> NDArray:
    """The formula's value for arrays of one dtype and Python numbers."""
    for operand in operands:
        if type(operand) is ndarray:
            dtype = operand.dtype
            if operand.size >= SMALLEST_FUSED and dtype in KERNEL_DTYPES:
                key = dtype, len(operands), 0
                return _run(formula.compiled.get(key) or loop_of(formula, *key), operands, operand)
    return _with_numpy(formula.function, (np, *operands), dtype)


def update(
    formula: Formula, targets: tuple[NDArray, ...], inputs: tuple[NDArray, ...], numbers: tuple[float, ...]
) -> None:
    """`targets = formula(xp, *inputs, *numbers)`, for float arrays of one dtype and shape. An input may be a target."""
    key = targets[0].dtype, (count := len(inputs)), len(numbers)
    address, _, _, launch = formula.compiled.get(key) or loop_of(formula, *key)
    if not launch(current_team().board, address, 0, inputs + targets, count, count + len(targets), numbers):
        raise RuntimeError(f"cannot update shapes {[x.shape for x in targets]} from {[x.shape for x in inputs]}")


_same, _sum = Formula(lambda xp, x: x), Formula(lambda xp, a, b: a + b)
