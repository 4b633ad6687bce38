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
from .quiet import QUIET
from .threads import current_team

# Below these sizes NumPy is as quick, and nothing has to be compiled.
SMALLEST_THREADED = 1 << 14
SMALLEST_FUSED = 64

_run_loop = Kernels("elementwise", "run_loop")

Loop = tuple[int, int, DType]  # its address, its data and the dtype of its result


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
            return header.functions[index], header.data[index] if header.data else 0, np.dtype(signature[-1])
    return None


@functools.lru_cache(maxsize=1024)
def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise RuntimeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together") from None


def _run(loop: Loop, operands: Sequence[Array | Scalar], model: Array) -> Array:
    """The result is laid out like `model` or, if that is not of full size, like the first operand that is."""
    address, data, dtype = loop
    launch, board, count = _run_loop[model.dtype], current_team().board, len(operands) + 1
    if model.flags.c_contiguous:
        result = empty(model.shape, dtype)
        if launch(board, address, data, (*operands, result), count, ()):
            return result
    arrays = [x for x in operands if type(x) is np.ndarray]
    shape = broadcast_shape(*[x.shape for x in arrays])
    models = [x for x in arrays if x.shape == shape and 0 not in x.strides]
    result = empty_like(models[0], dtype) if models else empty(shape, dtype)
    launch(board, address, data, (*operands, result), count, ())
    return result


def apply(ufunc: np.ufunc, *operands: Array | Scalar) -> Array:
    """`ufunc(*operands)` for arrays of one dtype and Python numbers."""
    for operand in operands:
        if type(operand) is np.ndarray and operand.size >= SMALLEST_THREADED:
            loop = _numpy_loop(ufunc, operand.dtype)
            if loop:
                return _run(loop, operands, operand)
    return _with_numpy(ufunc, operands, None)


def _with_numpy(function: Callable[..., Any], operands: Sequence[Any], dtype: DType | None) -> Array:
    try:
        return np.asarray(QUIET.copy().run(function, *operands), dtype)
    except ValueError:
        broadcast_shape(*[x.shape for x in operands if type(x) is np.ndarray])
        raise


def _ran_into(formula: "Formula", target: Array, *operands: Array) -> bool:
    if target.size < SMALLEST_THREADED or target.dtype not in KERNEL_DTYPES:
        return False
    loop, count = formula.loop(target.dtype, len(operands)), len(operands) + 1
    return bool(_run_loop[target.dtype](current_team().board, loop[0], 0, (*operands, target), count, ()))


def add_into(target: Array, other: Array) -> None:
    """`target += other`, for arrays of one dtype that do not overlap."""
    if not _ran_into(_sum, target, target, other):
        QUIET.copy().run(np.add, target, other, target)


def copy_elements(source: Array, target: Array) -> None:
    """`target[...] = source`, for arrays that do not overlap."""
    if source.dtype != target.dtype or not _ran_into(_same, target, source):
        QUIET.copy().run(np.copyto, target, source, "unsafe")


class Formula:
    """Fuses `function(xp, *values)` into one pass over memory.

    The function may use arithmetic, comparisons and what `LaneMath` offers of `xp`, the NumPy namespace.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__closure__:
            raise TypeError("a formula takes its constants as arguments, since its compiled code is cached")
        self.function = function
        self._loops: dict[DType, Loop] = {}
        self._kernels: list[Kernels] = []  # they own the loops' code

    def _compile(self, dtype: DType, arrays: int, numbers: int) -> Loop:
        if dtype not in KERNEL_DTYPES:
            raise TypeError(f"this needs float32 or float64 values, but got {dtype}")
        code = self.function.__code__
        identity = repr((code.co_qualname, code.co_firstlineno, list(code.co_positions()), code.co_code))
        name = hashlib.sha256(identity.encode()).hexdigest()[:12]
        kernels = Kernels("elementwise", "compile_loop", self.function, name, dtype, arrays, numbers)
        self._kernels.append(kernels)
        return self._loops.setdefault(dtype, (kernels[dtype](), 0, dtype))

    def loop(self, dtype: DType, arrays: int) -> Loop:
        return self._loops.get(dtype) or self._compile(dtype, arrays, 0)

    def evaluate(self, operands: Sequence[Array | Scalar]) -> Array:
        """The formula's value for arrays of one dtype and Python numbers."""
        for operand in operands:
            if type(operand) is np.ndarray:
                dtype = operand.dtype
                if operand.size >= SMALLEST_FUSED and dtype in KERNEL_DTYPES:
                    return _run(self.loop(dtype, len(operands)), operands, operand)
        return _with_numpy(self.function, (np, *operands), dtype)

    def update(self, state: tuple[Array, ...], extra: Array, numbers: tuple[float, ...]) -> None:
        """`state = function(xp, *state, extra, *numbers)` in place, for float arrays of one dtype and shape."""
        dtype = extra.dtype
        loop = self._loops.get(dtype) or self._compile(dtype, len(state) + 1, len(numbers))
        if not _run_loop[dtype](current_team().board, loop[0], 0, (*state, extra, *state), 2 * len(state) + 1, numbers):
            raise RuntimeError(f"cannot update arrays of shapes {[x.shape for x in state]} from shape {extra.shape}")


_same, _sum = Formula(lambda xp, x: x), Formula(lambda xp, a, b: a + b)
