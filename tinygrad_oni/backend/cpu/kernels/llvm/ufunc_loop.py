"""Turns a formula into a vectorised inner loop with the calling convention of NumPy's ufuncs."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .lanes import LaneMath, Lanes
from .memory import WORD, define
from .simd import emit_load, emit_store

STEP_BITS = 512  # LLVM splits this into narrower registers, whose chains of dependent steps then overlap

type Body = Callable[[Any, Any], None]  # gets an index, and a count of lanes or None for all


class Loop:
    """The inside of `loop(pointers, &length, steps, numbers)`. Its arrays are dense, or inputs with a step of 0."""

    def __init__(self, function: Any, vector: Any, inputs: int, numbers: int) -> None:
        builder = self.builder = ir.IRBuilder(function.append_basic_block())
        self.xp, self.vector = LaneMath(builder, vector), vector
        self._pointers, length, steps, constants = function.args
        self.length, self.inputs = self._entry(length, 0), inputs
        self._numbers = [self.xp.wrap(self._entry(constants, i)) for i in range(numbers)]
        self._sources = [self._source(self._start(i), self._entry(steps, i)) for i in range(inputs)]

    def _entry(self, table: Any, index: int) -> Any:
        return self.builder.load(self.builder.gep(table, [WORD(index)]))

    def _start(self, operand: int) -> Any:
        return self.builder.inttoptr(self._entry(self._pointers, operand), self.vector.element.as_pointer())

    def _source(self, start: Any, step: Any) -> tuple[Any, Any]:
        """A broadcast input reads one vector again and again, which keeps branches out of the loop."""
        builder = self.builder
        is_broadcast = cgutils.is_null(builder, step)
        repeated = cgutils.alloca_once_value(builder, self.vector(None))
        builder.store(self.xp.lift(builder.load(start)), repeated)
        first = builder.select(is_broadcast, builder.bitcast(repeated, start.type), start)
        return first, builder.select(is_broadcast, WORD(0), WORD(-1))

    def arguments(self, index: Any, count: Any) -> list[Lanes]:
        builder = self.builder
        places = [builder.gep(first, [builder.and_(index, mask)]) for first, mask in self._sources]
        return [self.xp.wrap(emit_load(builder, self.vector, place, count)) for place in places] + self._numbers

    def results(self, count: int) -> list[Any]:
        return [self._start(self.inputs + i) for i in range(count)]

    def each_vector(self, start: Any, end: Any, body: Body) -> None:
        builder, size = self.builder, self.vector.count
        whole = builder.add(start, builder.and_(builder.sub(end, start), WORD(-size)))
        with cgutils.for_range_slice(builder, start, whole, WORD(size)) as (index, _):
            body(index, None)
        with builder.if_then(builder.icmp_signed("<", whole, end)):
            body(whole, builder.sub(end, whole))


def as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def emit_elementwise(loop: Loop, formula: Callable[..., Any], results: int) -> None:
    targets, builder = loop.results(results), loop.builder

    def body(index: Any, count: Any) -> None:
        for target, value in zip(targets, as_tuple(formula(loop.xp, *loop.arguments(index, count))), strict=True):
            emit_store(builder, builder.gep(target, [index]), loop.xp.lift(value), count)

    loop.each_vector(WORD(0), loop.length, body)


def loop_address(emit: Callable[[Loop], None], bits: int, inputs: int, numbers: int) -> Any:
    """An intrinsic that returns the address of the loop that `emit` fills, for floats of that many bits."""

    @intrinsic
    def address(_: Any) -> Any:
        @define(types.int64)
        def typed(context: Any, builder: Any) -> Any:
            signature = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()] * 3 + [ir.DoubleType().as_pointer()])
            function = ir.Function(builder.module, signature, "loop")
            function.linkage = "internal"
            vector = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), STEP_BITS // bits)
            loop = Loop(function, vector, inputs, numbers)
            emit(loop)
            loop.builder.ret_void()
            return builder.ptrtoint(function, WORD)

        return typed

    return address
