"""Turns a row formula into passes over one row: as many as its sums and maxima need, and one for the results.

Every pass runs the whole formula. LLVM drops what that pass has no use for, and hoists what a row has in common.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import cgutils

from ....expression import PER_COLUMN, PER_ROW, WHOLE, RowFormula
from .lanes import INT32, LaneMath, Lanes, call_llvm
from .memory import WORD
from .simd import emit_fold, emit_load, emit_store, lane_mask
from .ufunc_loop import Loop, as_tuple

BLOCK = 2048  # elements to a partial sum, which keeps the rounding error of a long row small

type Merge = Callable[[LaneMath, Lanes, Lanes], Lanes]


class _Reduction(NamedTuple):
    of: Lanes
    merge: Merge
    neutral: float


class _RowMath(LaneMath):
    """Answers the reductions that are known, by their numbers, and notes those that can be taken next."""

    def __init__(self, loop: Loop, known: dict[int, Lanes]) -> None:
        super().__init__(loop.builder, loop.vector)
        self._known, self._numbers, self._first = known, itertools.count(), len(loop.builder.block.instructions)
        self._unknown: set[Any] = set()
        self.ready: dict[int, _Reduction] = {}

    def _reduced(self, x: Lanes, merge: Merge, neutral: float) -> Lanes:
        if (number := next(self._numbers)) in self._known:
            return self._known[number]
        for instruction in self.builder.block.instructions[self._first :]:
            if not self._unknown.isdisjoint(map(id, instruction.operands)):
                self._unknown.add(id(instruction))
        if id(x.value) not in self._unknown:
            self.ready[number] = _Reduction(x, merge, neutral)
        stand_in = -x
        self._unknown.add(id(stand_in.value))
        return stand_in

    def sum(self, x: Lanes) -> Lanes:
        return self._reduced(x, lambda xp, a, b: a + b, 0.0)

    def max(self, x: Lanes) -> Lanes:
        return self._reduced(x, lambda xp, a, b: xp.where(b > a, b, a), -math.inf)

    def log(self, x: Lanes) -> Lanes:
        first = self.builder.extract_element(x.value, INT32(0))
        return self.wrap(call_llvm(self.builder, f"llvm.log.f{8 * x.itemsize}", first.type, first))


def _run(loop: Loop, formula: RowFormula, known: dict[int, Lanes], index: Any, count: Any) -> tuple[_RowMath, Any]:
    arguments = loop.arguments(index, count)
    xp = _RowMath(loop, known)
    return xp, as_tuple(formula.function(xp, *arguments))


def _reduce(
    loop: Loop, formula: RowFormula, known: dict[int, Lanes], wanted: dict[int, _Reduction]
) -> dict[int, Lanes]:
    """The wanted reductions, each in every lane."""
    builder, xp = loop.builder, loop.xp
    totals, partials = ({number: cgutils.alloca_once(builder, loop.vector) for number in wanted} for _ in range(2))

    def clear(slots: dict[int, Any]) -> None:
        for number, slot in slots.items():
            builder.store(xp.lift(wanted[number].neutral), slot)

    def absorb(slots: dict[int, Any], number: int, value: Lanes) -> None:
        builder.store(wanted[number].merge(xp, xp.wrap(builder.load(slots[number])), value).value, slots[number])

    def body(index: Any, count: Any) -> None:
        for number, (value, _, neutral) in _run(loop, formula, known, index, count)[0].ready.items():
            inside = None if count is None else Lanes(xp, lane_mask(builder, loop.vector, count))
            absorb(partials, number, value if inside is None else xp.where(inside, value, neutral))

    clear(totals)
    with cgutils.for_range_slice(builder, WORD(0), loop.length, WORD(BLOCK)) as (start, _):
        end = builder.add(start, WORD(BLOCK))
        clear(partials)
        loop.each_vector(start, builder.select(builder.icmp_signed("<", end, loop.length), end, loop.length), body)
        for number, slot in partials.items():
            absorb(totals, number, xp.wrap(builder.load(slot)))
    return {number: xp.wrap(emit_fold(xp, builder.load(slot), wanted[number].merge)) for number, slot in totals.items()}


def emit_row(loop: Loop, formula: RowFormula) -> None:
    builder, targets = loop.builder, loop.results(len(formula.results))
    known: dict[int, Lanes] = {}
    while wanted := _run(loop, formula, known, WORD(0), WORD(1))[0].ready:
        known |= _reduce(loop, formula, known, wanted)

    def body(index: Any, count: Any) -> None:
        for kind, target, value in zip(formula.results, targets, _run(loop, formula, known, index, count)[1]):
            place = builder.gep(target, [index])
            if kind in (WHOLE, PER_COLUMN):
                value = value if kind == WHOLE else value + emit_load(builder, loop.vector, place, count)
                emit_store(builder, place, value.value, count)

    loop.each_vector(WORD(0), loop.length, body)
    for kind, target, value in zip(formula.results, targets, _run(loop, formula, known, WORD(0), WORD(1))[1]):
        if kind == PER_ROW:
            builder.store(builder.extract_element(value.value, INT32(0)), target)
