"""Pointers, atomics, and NumPy arrays as kernels see them."""

import operator
from collections.abc import Callable
from typing import Any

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

from .lanes import INT32, call_llvm

type Pointer = Any  # to the kernel's float type; `pointer + n` moves n elements
type Words = Any  # a pointer to int64
type Array = Any  # has data, ndim, shape and strides (in bytes); None arrives with null data
type Scratch = Any  # an Array of bytes, one row per thread
type WordArray = Any  # an Array of int64
type Arrays = Any  # a Python tuple of arrays and numbers that ends in an array; numbers arrive as 0-d
type Numbers = Any  # a Python tuple of floats, which arrives as a pointer to float64

WORD = ir.IntType(64)
MAX_ITEMS = 16  # in a tuple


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


@intrinsic
def no_words(_: Any) -> Any:
    return define(types.CPointer(types.int64))(lambda context, builder: WORD.as_pointer()(None))


@intrinsic(prefer_literal=True)
def stack_words(_: Any, count: Any) -> Any:
    """Uninitialised int64s that last until the calling function returns."""
    return define(types.CPointer(types.int64), count)(
        lambda context, builder, _: cgutils.alloca_once(builder, WORD, size=count.literal_value)
    )


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """From one address to another."""

    @define(types.void, types.int64, types.int64, types.int64)
    def typed(context: Any, builder: Any, to: Any, start: Any, size: Any) -> None:
        cgutils.raw_memcpy(builder, *[builder.inttoptr(at, cgutils.voidptr_t) for at in (to, start)], size, 1)

    return typed


@intrinsic
def prefetch(_: Any, location: Any) -> Any:
    """Start loading a line into the second-level cache. Any address is safe."""

    @define(types.void, types.int64)
    def typed(context: Any, builder: Any, at: Any) -> None:
        line = builder.inttoptr(at, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(INT32, (0, 2, 1)))

    return typed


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


def _object_field(builder: Any, python_object: Any, offset: int, kind: Any) -> Any:
    field = builder.gep(builder.bitcast(python_object, cgutils.voidptr_t), [WORD(offset)])
    return builder.load(builder.bitcast(field, kind.as_pointer()))


# Offsets in PyObject, and in PyArrayObject and PyArray_Descr, which are NumPy's public ABI.
_HEADER = object.__basicsize__
_TYPE_OF, _DESCR_OF_ARRAY, _CHAR_OF_DESCR = _HEADER - 8, _HEADER + 40, _HEADER + 9


def _read_array(c: Any, array: ArrayType, ndarray: Any, check: Any = cgutils.true_bit) -> Any:
    builder = c.builder
    if isinstance(array.dtype, types.Float):
        descr = _object_field(builder, ndarray, _DESCR_OF_ARRAY, cgutils.voidptr_t)
        char = _object_field(builder, descr, _CHAR_OF_DESCR, cgutils.int8_t)
        expected = cgutils.int8_t(ord(np.dtype(array.dtype.name).char))
        with builder.if_then(builder.and_(check, builder.icmp_unsigned("!=", char, expected)), likely=False):
            c.pyapi.err_set_string("PyExc_TypeError", f"a kernel for {array.dtype} was given another dtype")
    return _object_field(builder, ndarray, _HEADER, c.context.get_value_type(array))


@unbox(ArrayType)
def _unbox_array(array: ArrayType, ndarray: Any, c: Any) -> Any:
    header = cgutils.alloca_once_value(c.builder, c.context.get_constant_null(array))
    with c.builder.if_then(c.builder.icmp_unsigned("!=", ndarray, c.pyapi.borrow_none())):
        c.builder.store(_read_array(c, array, ndarray), header)
    return NativeValue(c.builder.load(header), is_error=c.pyapi.c_api_error())


class ArraysType(types.CPointer):
    pass


class NumbersType(types.CPointer):
    pass


register_model(ArraysType)(models.PointerModel)
register_model(NumbersType)(models.PointerModel)


def _tuple_item(c: Any, python_tuple: Any, index: Any) -> Any:
    return call_llvm(c.builder, "PyTuple_GetItem", c.pyapi.pyobj, python_tuple, index)


@unbox(ArraysType)
def _unbox_arrays(arrays: ArraysType, python_tuple: Any, c: Any) -> Any:
    builder, array = c.builder, arrays.dtype
    headers = cgutils.alloca_once(builder, c.context.get_value_type(array), size=MAX_ITEMS)
    numbers = cgutils.alloca_once(builder, c.context.get_value_type(array.dtype), size=MAX_ITEMS)
    count = c.pyapi.tuple_size(python_tuple)
    last = builder.sub(count, WORD(1))
    ndarray_type = _object_field(builder, _tuple_item(c, python_tuple, last), _TYPE_OF, WORD)
    with cgutils.for_range(builder, count) as loop:
        item, header = _tuple_item(c, python_tuple, loop.index), builder.gep(headers, [loop.index])
        is_array = builder.icmp_unsigned("==", _object_field(builder, item, _TYPE_OF, WORD), ndarray_type)
        with builder.if_else(is_array) as (then, otherwise):
            with then:  # the last array is the result, which may hold truth values
                builder.store(_read_array(c, array, item, builder.icmp_signed("<", loop.index, last)), header)
            with otherwise:
                number = builder.gep(numbers, [loop.index])
                builder.store(
                    c.context.cast(builder, c.pyapi.float_as_double(item), types.float64, array.dtype), number
                )
                builder.store(builder.insert_value(c.context.get_constant_null(array), number, 0), header)
    return NativeValue(headers, is_error=c.pyapi.c_api_error())


@unbox(NumbersType)
def _unbox_numbers(_: Any, python_tuple: Any, c: Any) -> Any:
    numbers = cgutils.alloca_once(c.builder, ir.DoubleType(), size=MAX_ITEMS)
    with cgutils.for_range(c.builder, c.pyapi.tuple_size(python_tuple)) as loop:
        number = c.pyapi.float_as_double(_tuple_item(c, python_tuple, loop.index))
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
        "Scratch": ArrayType(types.uint8),
        "WordArray": ArrayType(types.int64),
        "Arrays": ArraysType(ArrayType(real)),
        "Numbers": NumbersType(types.float64),
    }
