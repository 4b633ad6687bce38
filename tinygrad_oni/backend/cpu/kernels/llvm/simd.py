"""A SIMD register as a value in jitted code: loads, stores, formulas and transposition."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from .host import HAS_LANE_MASKS, VECTOR_BYTES
from .lanes import INT32, LaneMath, call_llvm, shuffle, splat, suffix
from .memory import WORD, define

type Vector = Any


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.ir = ir.VectorType(element, VECTOR_BYTES * 8 // dtype.bitwidth)
        super().__init__(f"Vector({dtype})")

    def __reduce__(self) -> Any:
        return VectorType, (self.dtype,)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.ir)


def lane_mask(builder: Any, vector: Any, count: Any) -> Any:
    """True in the first `count` lanes."""
    width, indices = WORD(vector.count), ir.VectorType(INT32, vector.count)
    bound = builder.trunc(builder.select(builder.icmp_signed(">=", count, width), width, count), INT32)
    return builder.icmp_signed("<", indices(list(range(vector.count))), splat(builder, indices, bound))


def _whole_or_masked(builder: Any, vector: Any, count: Any, whole: Any, masked: Any) -> None:
    """Emit an access to the first `count` lanes. Masks are free on AVX-512 and a last resort elsewhere."""
    if count is None:
        whole()
        return
    is_whole, mask = builder.icmp_signed(">=", count, WORD(vector.count)), lane_mask(builder, vector, count)
    if HAS_LANE_MASKS:
        masked(mask)
        return
    with builder.if_else(is_whole, likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            masked(mask)


def emit_load(builder: Any, vector: Any, pointer: Any, count: Any = None, fill: Any = None) -> Any:
    pointer = builder.bitcast(pointer, vector.as_pointer())
    slot, name = cgutils.alloca_once(builder, vector), f"llvm.masked.load.{suffix(vector)}.p0"
    rest = vector(None) if fill is None else fill
    _whole_or_masked(
        builder,
        vector,
        count,
        lambda: builder.store(builder.load(pointer, align=1), slot),
        lambda mask: builder.store(call_llvm(builder, name, vector, pointer, INT32(1), mask, rest), slot),
    )
    return builder.load(slot)


def emit_store(builder: Any, pointer: Any, value: Any, count: Any = None) -> None:
    pointer, name = builder.bitcast(pointer, value.type.as_pointer()), f"llvm.masked.store.{suffix(value.type)}.p0"
    _whole_or_masked(
        builder,
        value.type,
        count,
        lambda: builder.store(value, pointer, align=1),
        lambda mask: call_llvm(builder, name, ir.VoidType(), value, pointer, INT32(1), mask),
    )


@intrinsic
def lanes(_: Any, pointer: Any) -> Any:
    """How many of the elements that `pointer` points to fill a register."""
    return define(types.int64, pointer)(lambda context, builder, p: WORD(VectorType(pointer.dtype).ir.count))


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector of the type that `like` points to."""
    vector = VectorType(like.dtype)
    return define(vector, like, value)(lambda context, builder, p, scalar: splat(builder, vector.ir, scalar))


@intrinsic
def load(_: Any, pointer: Any, count: Any) -> Any:
    """Up to `count` elements, followed by zeros. Memory past them is not touched."""
    vector = VectorType(pointer.dtype)
    return define(vector, pointer, types.int64)(lambda context, builder, p, n: emit_load(builder, vector.ir, p, n))


@intrinsic
def load_padded(_: Any, pointer: Any, count: Any, fill: Any) -> Any:
    vector = VectorType(pointer.dtype)
    return define(vector, pointer, types.int64, fill)(
        lambda context, builder, p, n, rest: emit_load(
            builder, vector.ir, p, n, LaneMath(builder, vector.ir).lift(rest)
        )
    )


@intrinsic
def load_strided(_: Any, pointer: Any, step: Any) -> Any:
    """A whole vector of elements that lie `step` apart. Plain loads are quicker than a gather instruction."""
    vector = VectorType(pointer.dtype)

    @define(vector, pointer, types.int64)
    def typed(context: Any, builder: Any, first: Any, distance: Any) -> Any:
        value = vector.ir(None)
        for lane in range(vector.ir.count):
            element = builder.load(builder.gep(first, [builder.mul(distance, WORD(lane))]))
            value = builder.insert_element(value, element, INT32(lane))
        return value

    return typed


@intrinsic(prefer_literal=True)
def load_every(_: Any, pointer: Any, step: Any) -> Any:
    """`load_strided` for a small constant step. It reads all of `step` whole vectors, and shuffles them."""
    vector = VectorType(pointer.dtype)

    @define(vector, pointer, step)
    def typed(context: Any, builder: Any, first: Any, _: Any) -> Any:
        span = ir.VectorType(vector.ir.element, vector.ir.count * step.literal_value)
        loaded = builder.load(builder.bitcast(first, span.as_pointer()), align=1)
        return shuffle(builder, loaded, loaded, list(range(0, span.count, step.literal_value)))

    return typed


@intrinsic
def store(_: Any, pointer: Any, value: Any, count: Any) -> Any:
    return define(types.void, pointer, value, types.int64)(
        lambda context, builder, p, v, n: emit_store(builder, p, v, n)
    )


def result_count(formula: Callable[..., Any], arguments: int) -> int | None:
    """The length of the tuple that a formula returns, or None if it returns one value."""
    with np.errstate(all="ignore"):
        sample = formula(np, *[np.float64(0.5)] * arguments)
    return len(sample) if isinstance(sample, tuple) else None


def lanewise(formula: Callable[..., Any]) -> Any:
    """Make `formula(xp, *values)` callable from jitted code, on vectors and scalars."""

    @intrinsic
    def apply(_: Any, *arguments: Any) -> Any:
        vector = next(argument for argument in arguments if isinstance(argument, VectorType))
        count = result_count(formula, len(arguments))
        result = vector if count is None else types.UniTuple(vector, count)

        @define(result, types.StarArgTuple.from_types([types.unliteral(argument) for argument in arguments]))
        def typed(context: Any, builder: Any, packed: Any) -> Any:
            xp = LaneMath(builder, vector.ir)
            values = formula(xp, *map(xp.wrap, cgutils.unpack_tuple(builder, packed)))
            return xp.lift(values) if count is None else cgutils.pack_array(builder, [xp.lift(v) for v in values])

        return typed

    return apply


add = lanewise(lambda xp, a, b: a + b)


def emit_fold(xp: LaneMath, value: Any, merge: Callable[..., Any]) -> Any:
    """All lanes merged, in every lane."""
    count = xp.vector.count
    for level in reversed(range(count.bit_length() - 1)):
        partner = shuffle(xp.builder, value, value, [lane ^ (1 << level) for lane in range(count)])
        value = merge(xp, xp.wrap(value), xp.wrap(partner)).value
    return value


def across_lanes(merge: Callable[..., Any]) -> Any:
    """Make a jitted function that folds a vector into a scalar with `merge(xp, a, b)`."""

    @intrinsic
    def fold(_: Any, vector: Any) -> Any:
        @define(vector.dtype, vector)
        def typed(context: Any, builder: Any, value: Any) -> Any:
            return builder.extract_element(emit_fold(LaneMath(builder, vector.ir), value, merge), INT32(0))

        return typed

    return fold


@intrinsic
def transpose_square(
    _: Any, source: Any, source_row: Any, target: Any, target_row: Any, rows: Any, columns: Any
) -> Any:
    """Write the transpose of a block of at most `lanes` rows and columns."""
    vector, word = VectorType(source.dtype).ir, types.int64
    size = vector.count

    @define(types.void, source, word, target, word, word, word)
    def typed(context: Any, builder: Any, a: Any, a_row: Any, b: Any, b_row: Any, height: Any, width: Any) -> None:
        def line(start: Any, step: Any, index: int, limit: Any, length: Any) -> tuple[Any, Any]:
            inside = builder.icmp_signed("<", WORD(index), limit)
            # Even an access of no lanes is very slow at an unmapped address, so it stays at the start.
            offset = builder.select(inside, builder.mul(step, WORD(index)), WORD(0))
            return builder.gep(start, [offset]), builder.select(inside, length, WORD(0))

        block = [emit_load(builder, vector, *line(a, a_row, i, height, width)) for i in range(size)]
        for span in (1 << level for level in range(size.bit_length() - 1)):
            # Swap the off-diagonal quarters of every 2 span x 2 span sub-block.
            upper = [size + j - span if j & span else j for j in range(size)]
            lower = [size + j if j & span else j + span for j in range(size)]
            for i in (i for i in range(size) if not i & span):
                pair = block[i], block[i + span]
                block[i], block[i + span] = shuffle(builder, *pair, upper), shuffle(builder, *pair, lower)
        for j, column in enumerate(block):
            pointer, count = line(b, b_row, j, width, height)
            emit_store(builder, pointer, column, count)

    return typed
