"""One mechanism for elementwise work: an inner loop, NumPy's or a formula's, run on all threads."""

import ctypes
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..types import Array, DType, Scalar, Shape
from .buffers import empty, empty_like
from .loader import KERNEL_DTYPES, Kernels
from .quiet import QUIET, quietly
from .threads import current_team

# Below these sizes NumPy is as quick, and nothing has to be compiled.
SMALLEST_THREADED = 1 << 14
SMALLEST_FUSED = 64

_run_loop = Kernels("elementwise", "run_loop")
_ANY_DTYPE = np.dtype(np.float32)


class _UFuncHeader(ctypes.Structure):
    """The start of PyUFuncObject, as NumPy's ufuncobject.h declares it."""

    _fields_ = (
        ("object", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_ssize_t)),
        ("data", ctypes.POINTER(ctypes.c_ssize_t)),
    )


@functools.cache
def _numpy_loop(ufunc: np.ufunc, dtype: DType) -> tuple[int, int, DType] | None:
    """The address, data and result type of the loop that NumPy runs on floats of this dtype."""
    header = _UFuncHeader.from_address(id(ufunc))
    for index, signature in enumerate(ufunc.types if dtype in KERNEL_DTYPES else []):
        if signature.startswith(dtype.char * ufunc.nin + "->") and header.functions[index]:
            return header.functions[index], header.data[index] if header.data else 0, np.dtype(signature[-1])
    return None


def broadcast_shape(*shapes: Shape) -> Shape:
    return _broadcast_shape(shapes)


@functools.lru_cache(maxsize=1024)
def _broadcast_shape(shapes: tuple[Shape, ...]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise RuntimeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together") from None


def _prepare(operands: Sequence[Array | Scalar], dtype: DType, result_dtype: DType) -> tuple[Array, ...]:
    """The operands as arrays, followed by an empty result laid out like the first of full size."""
    arrays = [x if type(x) is np.ndarray else quietly(np.array, x, dtype) for x in operands]
    shape = arrays[0].shape
    for array in arrays:
        if array.dtype != dtype:
            raise TypeError(f"a kernel for {dtype} was given {array.dtype}")
        if array.shape != shape and array.ndim:
            shape = _broadcast_shape((shape, array.shape))
    for array in arrays:
        if array.shape == shape and 0 not in array.strides:
            return (*arrays, empty_like(array, result_dtype))
    return (*arrays, empty(shape, result_dtype))


def apply(ufunc: np.ufunc, *operands: Array | Scalar) -> Array:
    """`ufunc(*operands)` for arrays of one dtype and Python numbers."""
    for operand in operands:
        if type(operand) is np.ndarray and operand.size >= SMALLEST_THREADED:
            loop = _numpy_loop(ufunc, operand.dtype)
            if loop:
                arrays = _prepare(operands, operand.dtype, loop[2])
                _run_loop[_ANY_DTYPE](current_team().board, loop[0], loop[1], arrays, len(arrays), ())
                return arrays[-1]
    try:
        result: Array = QUIET.copy().run(ufunc, *operands, out=...)  # type: ignore[call-overload]
    except ValueError:
        broadcast_shape(*map(np.shape, operands))
        raise
    return result


def apply_in_place(ufunc: np.ufunc, target: Array, *others: Array) -> None:
    """`target = ufunc(target, *others)`, for arrays of one dtype and shape that do not overlap."""
    loop = target.size >= SMALLEST_THREADED and _numpy_loop(ufunc, target.dtype)
    if loop and all(other.shape == target.shape and other.dtype == target.dtype for other in others):
        _run_loop[_ANY_DTYPE](current_team().board, loop[0], loop[1], (target, *others, target), len(others) + 2, ())
    else:
        QUIET.copy().run(ufunc, target, *others, target)


def copy_elements(source: Array, target: Array) -> None:
    """`target[...] = source`, for arrays that do not overlap."""
    loop = target.size >= SMALLEST_THREADED and source.dtype == target.dtype and _numpy_loop(np.positive, target.dtype)
    if loop and _broadcast_shape((source.shape, target.shape)) == target.shape:
        _run_loop[_ANY_DTYPE](current_team().board, loop[0], loop[1], (source, target), 2, ())
    else:
        quietly(np.copyto, target, source, "unsafe")


class Formula:
    """Fuses `function(xp, *values)` into one pass over memory.

    The function may use arithmetic, comparisons and what `LaneMath` offers of `xp`, the NumPy namespace.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__closure__:
            raise TypeError("a formula takes its constants as arguments, since its compiled code is cached")
        self.function = function
        self._loops: dict[DType, int] = {}
        self._kernels: list[Kernels] = []  # they own the loops' code

    def _compile(self, dtype: DType, arrays: int, numbers: int) -> int:
        code = self.function.__code__
        identity = repr((code.co_qualname, code.co_firstlineno, list(code.co_positions()), code.co_code))
        name = hashlib.sha256(identity.encode()).hexdigest()[:12]
        kernels = Kernels("elementwise", "compile_loop", self.function, name, dtype, arrays, numbers)
        self._kernels.append(kernels)
        return self._loops.setdefault(dtype, kernels[dtype]())

    def __call__(self, *operands: Array | Scalar) -> Array:
        """The formula's value for arrays of one dtype and Python numbers."""
        for operand in operands:
            if type(operand) is np.ndarray:
                dtype = operand.dtype
                if operand.size >= SMALLEST_FUSED and dtype in KERNEL_DTYPES:
                    arrays = _prepare(operands, dtype, dtype)
                    loop = self._loops.get(dtype) or self._compile(dtype, len(operands), 0)
                    _run_loop[_ANY_DTYPE](current_team().board, loop, 0, arrays, len(arrays), ())
                    return arrays[-1]
        shape = _broadcast_shape(tuple([x.shape for x in operands if type(x) is np.ndarray]))
        result = np.empty(shape, dtype)
        result[...] = quietly(self.function, np, *[dtype.type(x) if type(x) is float else x for x in operands])
        return result

    def update(self, state: tuple[Array, ...], extra: Array, numbers: tuple[float, ...]) -> None:
        """`state = function(xp, *state, extra, *numbers)` in place, for float arrays of one dtype and shape."""
        dtype, shape = extra.dtype, extra.shape
        for array in state:
            if array.shape != shape or array.dtype != dtype or dtype not in KERNEL_DTYPES:
                raise RuntimeError(f"cannot update a {array.dtype} array of shape {array.shape} from {dtype} {shape}")
        loop = self._loops.get(dtype) or self._compile(dtype, len(state) + 1, len(numbers))
        _run_loop[_ANY_DTYPE](current_team().board, loop, 0, (*state, extra, *state), 2 * len(state) + 1, numbers)
