"""A formula of many vectors, which it finds through a table of addresses."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import intrinsic

from .lanes import LaneMath
from .memory import WORD, define
from .simd import VectorType, emit_load, emit_store


def table_map(formula: Callable[..., Any], inputs: int) -> Any:
    """Make a jitted `f(like, sources, source_offset, loaded, targets, target_offset, stored)`.

    It loads `loaded` lanes at an offset from each source address, stores `stored` lanes of each of the
    formula's results likewise, and returns the results' sum. `like` gives the type of the elements.
    """

    @intrinsic
    def apply(
        _: Any, like: Any, sources: Any, source_offset: Any, loaded: Any, targets: Any, target_offset: Any, stored: Any
    ) -> Any:
        vector, word = VectorType(like.dtype), types.int64

        @define(vector, like, sources, word, word, targets, word, word)
        def typed(context: Any, builder: Any, model: Any, *places: Any) -> Any:
            def pointer(table: Any, offset: Any, index: int) -> Any:
                start = builder.inttoptr(builder.load(builder.gep(table, [WORD(index)])), model.type)
                return builder.gep(start, [offset])

            xp = LaneMath(builder, vector.ir)
            values = [
                xp.wrap(emit_load(builder, vector.ir, pointer(places[0], places[1], i), places[2]))
                for i in range(inputs)
            ]
            results = formula(values)
            for index, result in enumerate(results):
                emit_store(builder, pointer(places[3], places[4], index), result.value, places[5])
            return sum(results[1:], results[0]).value

        return typed

    return apply
