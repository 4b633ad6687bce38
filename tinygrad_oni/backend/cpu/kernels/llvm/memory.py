"""Pointers, atomics, and NumPy arrays as kernels see them."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
    unbox,
)

Pointer: TypeAlias = Any  # to the kernel's float type; `pointer + n` moves n elements
Words: TypeAlias = Any  # a pointer to int64
Array: TypeAlias = Any  # has data, ndim, shape and strides (in bytes); None arrives with null data
WordArray: TypeAlias = Any  # an Array of int64
Arrays: TypeAlias = Any  # a Python tuple of arrays of any dtype, read with `array_at`
Numbers: TypeAlias = Any  # a Python tuple of floats, which arrives as a pointer to float64

WORD = ir.IntType(64)
MAX_NUMBERS = 16


def define(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Pair a signature with `emit(context, builder, *values)`, as an intrinsic must return them."""
    return lambda emit: (result(*arguments), lambda context, builder, _, values: emit(context, builder, *values))


def _type_pointer_offset(_: Any) -> Any:
    return lambda p, n: p if isinstance(p, types.CPointer) and isinstance(n, types.Integer) else None


for _operator in (operator.add, operator.iadd):
    type_callable(_operator)(_type_pointer_offset)
    lower_builtin(_operator, types.CPointer, types.Integer)(
        lambda context, builder, _, values: builder.gep(values[0], [values[1]])
    )


@intrinsic
def itemsize(_: Any, pointer: Any) -> Any:
    return define(types.int64, pointer)(lambda context, builder, p: WORD(pointer.dtype.bitwidth // 8))


@intrinsic
def address(_: Any, pointer: Any) -> Any:
    return define(types.int64, pointer)(lambda context, builder, p: builder.ptrtoint(p, WORD))


@intrinsic
def pointer_at(_: Any, location: Any, like: Any) -> Any:
    """The integer `location` as a pointer of the same type as `like`."""
    return define(like, types.int64, like)(lambda context, builder, at, p: builder.inttoptr(at, p.type))


@intrinsic(prefer_literal=True)
def stack_words(_: Any, count: Any) -> Any:
    """Uninitialised int64s that last until the calling function returns."""
    return define(types.CPointer(types.int64), count)(
        lambda context, builder, _: cgutils.alloca_once(builder, WORD, size=count.literal_value)
    )


@intrinsic
def atomic_read(_: Any, word: Any) -> Any:
    return define(types.int64, word)(lambda context, builder, p: builder.load_atomic(p, "seq_cst", 8))


@intrinsic
def atomic_swap(_: Any, word: Any, value: Any) -> Any:
    return define(types.int64, word, types.int64)(
        lambda context, builder, p, new: builder.atomic_rmw("xchg", p, new, "seq_cst")
    )


@intrinsic
def atomic_replace(_: Any, word: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the word holds `expected`, and say whether it did."""
    return define(types.boolean, word, types.int64, types.int64)(
        lambda context, builder, p, old, new: builder.extract_value(builder.cmpxchg(p, old, new, "seq_cst"), 1)
    )


class ArrayType(types.Type):
    """An ndarray of any rank and layout, so that one compiled kernel serves them all."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"AnyArray({dtype})")


@register_model(ArrayType)
class _ArrayModel(models.StructModel):
    def __init__(self, manager: Any, array: ArrayType) -> None:
        words = types.CPointer(types.int64)
        fields = [("data", types.CPointer(array.dtype)), ("ndim", types.int32), ("shape", words), ("strides", words)]
        super().__init__(manager, array, fields)


for _field in ("data", "ndim", "shape", "strides"):
    make_attribute_wrapper(ArrayType, _field, _field)


def _read_header(context: Any, builder: Any, array: ArrayType, ndarray: Any) -> Any:
    # These four fields follow the object header in PyArrayObject, which is NumPy's public ABI.
    fields = builder.gep(builder.bitcast(ndarray, cgutils.voidptr_t), [WORD(object.__basicsize__)])
    return builder.load(builder.bitcast(fields, context.get_value_type(array).as_pointer()))


@unbox(ArrayType)
def _unbox_array(array: ArrayType, ndarray: Any, c: Any) -> Any:
    header = cgutils.alloca_once_value(c.builder, c.context.get_constant_null(array))
    with c.builder.if_then(c.builder.icmp_unsigned("!=", ndarray, c.pyapi.borrow_none())):
        c.builder.store(_read_header(c.context, c.builder, array, ndarray), header)
    return NativeValue(c.builder.load(header))


class ArraysType(types.Opaque):
    pass


class NumbersType(types.CPointer):
    pass


register_model(ArraysType)(models.OpaqueModel)
register_model(NumbersType)(models.PointerModel)
unbox(ArraysType)(lambda _, arrays, c: NativeValue(arrays))


@intrinsic
def array_at(_: Any, arrays: Any, index: Any) -> Any:
    array = ArrayType(types.uint8)

    @define(array, arrays, types.int64)
    def typed(context: Any, builder: Any, python_tuple: Any, position: Any) -> Any:
        first = builder.gep(python_tuple, [WORD(tuple.__basicsize__)])
        items = builder.bitcast(first, cgutils.voidptr_t.as_pointer())
        return _read_header(context, builder, array, builder.load(builder.gep(items, [position])))

    return typed


@unbox(NumbersType)
def _unbox_numbers(_: Any, python_tuple: Any, c: Any) -> Any:
    numbers = cgutils.alloca_once(c.builder, ir.DoubleType(), size=MAX_NUMBERS)
    with cgutils.for_range(c.builder, c.pyapi.tuple_size(python_tuple)) as loop:
        getter = ir.FunctionType(c.pyapi.pyobj, [c.pyapi.pyobj, WORD])
        get_item = cgutils.get_or_insert_function(c.builder.module, getter, "PyTuple_GetItem")
        number = c.pyapi.float_as_double(c.builder.call(get_item, [python_tuple, loop.index]))
        c.builder.store(number, c.builder.gep(numbers, [loop.index]))
    return NativeValue(numbers, is_error=c.pyapi.c_api_error())


def argument_types(dtype: np.dtype[Any]) -> dict[str, Any]:
    """The Numba type behind each annotation that a kernel's parameters may carry."""
    real = getattr(types, dtype.name)
    return {
        "bool": types.boolean,
        "int": types.int64,
        "float": types.float64,
        "Pointer": types.CPointer(real),
        "Words": types.CPointer(types.int64),
        "Array": ArrayType(real),
        "WordArray": ArrayType(types.int64),
        "Arrays": ArraysType("Arrays"),
        "Numbers": NumbersType(types.float64),
    }
