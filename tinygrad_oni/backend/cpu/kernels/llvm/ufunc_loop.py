"""Turns a formula into a vectorised inner loop with the calling convention of NumPy's ufuncs."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .lanes import LaneMath
from .memory import WORD, define
from .simd import VectorType, emit_load, emit_store, result_count


class _Operand:
    """One array of the loop, which may be contiguous, broadcast or strided."""

    def __init__(self, xp: LaneMath, start: Any, step: Any, itemsize: int) -> None:
        self.xp, self.builder, self.start, self.step = xp, xp.builder, start, step
        self.is_contiguous = self.builder.icmp_signed("==", step, WORD(itemsize))
        self.staging = cgutils.alloca_once(self.builder, xp.vector, zfill=True)

    def element(self, index: Any) -> Any:
        location = self.builder.add(self.start, self.builder.mul(index, self.step))
        return self.builder.inttoptr(location, self.xp.vector.element.as_pointer())

    def _stage(self, first: Any, count: Any, *, writing: bool) -> None:
        builder = self.builder
        staged = builder.bitcast(self.staging, self.xp.vector.element.as_pointer())
        with cgutils.for_range(builder, WORD(self.xp.vector.count) if count is None else count) as lane:
            ends = [self.element(builder.add(first, lane.index)), builder.gep(staged, [lane.index])]
            source, target = reversed(ends) if writing else ends
            builder.store(builder.load(source), target)

    def read(self, first: Any, count: Any) -> Any:
        builder, value = self.builder, cgutils.alloca_once(self.builder, self.xp.vector)
        with builder.if_else(self.is_contiguous, likely=True) as (contiguous, otherwise):
            with contiguous:
                builder.store(emit_load(builder, self.xp.vector, self.element(first), count), value)
            with otherwise, builder.if_else(cgutils.is_null(builder, self.step), likely=True) as (broadcast, strided):
                with broadcast:
                    builder.store(self.xp.lift(builder.load(self.element(WORD(0)))), value)
                with strided:
                    self._stage(first, count, writing=False)
                    builder.store(builder.load(self.staging), value)
        return self.xp.wrap(builder.load(value))

    def write(self, first: Any, count: Any, value: Any) -> None:
        with self.builder.if_else(self.is_contiguous, likely=True) as (contiguous, strided):
            with contiguous:
                emit_store(self.builder, self.element(first), value, count)
            with strided:
                self.builder.store(value, self.staging)
                self._stage(first, count, writing=True)


def loop_address(formula: Callable[..., Any], dtype: Any, arrays: int, numbers: int) -> Any:
    """An intrinsic that returns the address of `loop(pointers, &length, steps, numbers)`.

    The pointers are those of the formula's array arguments and then of its results.
    """
    vector, results = VectorType(dtype).ir, result_count(formula, arrays + numbers)

    def emit_loop(builder: Any, pointers: Any, length: Any, steps: Any, constants: Any) -> None:
        def entry(table: Any, index: int) -> Any:
            return builder.load(builder.gep(table, [WORD(index)]))

        xp = LaneMath(builder, vector)
        operands = [
            _Operand(xp, entry(pointers, i), entry(steps, i), dtype.bitwidth // 8) for i in range(arrays + (results or 1))
        ]
        scalars = [xp.wrap(entry(constants, i)) for i in range(numbers)]

        def emit_step(first: Any, count: Any) -> None:
            values = formula(xp, *[operand.read(first, count) for operand in operands[:arrays]], *scalars)
            for operand, value in zip(operands[arrays:], values if results else [values]):
                operand.write(first, count, xp.lift(value))

        rest = builder.urem(entry(length, 0), WORD(vector.count))
        whole = builder.sub(entry(length, 0), rest)
        with cgutils.for_range_slice(builder, WORD(0), whole, WORD(vector.count)) as (first, _):
            emit_step(first, None)
        with builder.if_then(cgutils.is_not_null(builder, rest)):
            emit_step(whole, rest)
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
