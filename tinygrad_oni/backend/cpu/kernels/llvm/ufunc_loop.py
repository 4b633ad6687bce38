"""Turns a formula into a vectorised inner loop with the calling convention of NumPy's ufuncs."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .lanes import LaneMath
from .memory import WORD, define
from .simd import VectorType, emit_load, emit_store, result_count

STAGED_ELEMENTS = 256


class _Operand:
    """One array of the loop. Unless it is contiguous, the vector code sees a buffer in its place."""

    def __init__(self, xp: LaneMath, start: Any, step: Any, itemsize: int, *, is_result: bool) -> None:
        builder = self.builder = xp.builder
        self.xp, self.start, self.step = xp, start, step
        self.is_contiguous = builder.icmp_signed("==", step, WORD(itemsize))
        self.is_broadcast = cgutils.false_bit if is_result else cgutils.is_null(builder, step)
        self.is_strided = builder.not_(builder.or_(self.is_contiguous, self.is_broadcast))
        self.buffer = cgutils.alloca_once(builder, xp.vector.element, size=STAGED_ELEMENTS)
        # A broadcast operand reads one vector again and again, which keeps branches out of the loop.
        self.index_mask = builder.select(self.is_broadcast, WORD(0), WORD(-1))
        with builder.if_then(self.is_broadcast):
            emit_store(builder, self.buffer, xp.lift(builder.load(self._element(WORD(0)))))

    def _element(self, index: Any) -> Any:
        return self.builder.inttoptr(self.builder.add(self.start, self.builder.mul(index, self.step)), self.buffer.type)

    def stage(self, block: Any, count: Any, *, writing: bool) -> None:
        builder = self.builder
        with builder.if_then(self.is_strided, likely=False), cgutils.for_range(builder, count) as loop:
            ends = [self._element(builder.add(block, loop.index)), builder.gep(self.buffer, [loop.index])]
            source, target = reversed(ends) if writing else ends
            builder.store(builder.load(source), target)

    def pointer(self, block: Any, index: Any) -> Any:
        first = self.builder.select(self.is_contiguous, self._element(block), self.buffer)
        return self.builder.gep(first, [self.builder.and_(index, self.index_mask)])


def loop_address(formula: Callable[..., Any], dtype: Any, arrays: int, numbers: int) -> Any:
    """An intrinsic that returns the address of `loop(pointers, &length, steps, numbers)`.

    The pointers are those of the formula's array arguments and then of its results.
    """
    vector, results = VectorType(dtype).ir, result_count(formula, arrays + numbers)

    def emit_loop(builder: Any, pointers: Any, length: Any, steps: Any, constants: Any) -> None:
        def entry(table: Any, index: int) -> Any:
            return builder.load(builder.gep(table, [WORD(index)]))

        xp, total = LaneMath(builder, vector), entry(length, 0)
        operands = [
            _Operand(xp, entry(pointers, i), entry(steps, i), dtype.bitwidth // 8, is_result=i >= arrays)
            for i in range(arrays + (results or 1))
        ]
        inputs, outputs = operands[:arrays], operands[arrays:]
        scalars = [xp.wrap(entry(constants, i)) for i in range(numbers)]

        def emit_vector(block: Any, index: Any, count: Any) -> None:
            loaded = [xp.wrap(emit_load(builder, vector, x.pointer(block, index), count)) for x in inputs]
            values = formula(xp, *loaded, *scalars)
            for output, value in zip(outputs, values if results else [values]):
                emit_store(builder, output.pointer(block, index), xp.lift(value), count)

        any_strided = functools.reduce(builder.or_, [operand.is_strided for operand in operands])
        block_size = builder.select(any_strided, WORD(STAGED_ELEMENTS), total)
        with cgutils.for_range_slice(builder, WORD(0), total, block_size) as (block, _):
            left = builder.sub(total, block)
            count = builder.select(builder.icmp_signed("<", left, block_size), left, block_size)
            whole = builder.and_(count, WORD(-vector.count))
            for operand in inputs:
                operand.stage(block, count, writing=False)
            with cgutils.for_range_slice(builder, WORD(0), whole, WORD(vector.count)) as (index, _):
                emit_vector(block, index, None)
            with builder.if_then(builder.icmp_signed("<", whole, count)):
                emit_vector(block, whole, builder.sub(count, whole))
            for operand in outputs:
                operand.stage(block, count, writing=True)
        builder.ret_void()

    @intrinsic
    def address(_: Any) -> Any:
        @define(types.int64)
        def typed(context: Any, builder: Any) -> Any:
            signature = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()] * 3 + [ir.DoubleType().as_pointer()])
            loop = ir.Function(builder.module, signature, "loop")
            loop.linkage = "internal"
            emit_loop(ir.IRBuilder(loop.append_basic_block()), *loop.args)
            return builder.ptrtoint(loop, WORD)

        return typed

    return address
