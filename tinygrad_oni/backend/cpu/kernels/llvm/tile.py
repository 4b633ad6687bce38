"""The register tile: the innermost loop of every matrix product and convolution."""

from itertools import product
from typing import Any, NamedTuple

from numba.core import cgutils, types
from numba.extending import intrinsic

from .host import VECTOR_REGISTERS
from .lanes import LaneMath
from .memory import WORD, Pointer, define
from .simd import VectorType, emit_load, emit_store

# The sums take three quarters of the registers, which leaves room for a row of b and an element of a.
TILE_ROWS = 6
TILE_VECTORS = VECTOR_REGISTERS // 8


class Matrix(NamedTuple):
    """Element (i, j) is at data + i * row + j * column."""

    data: Pointer
    row: int
    column: int


def _emit_tile(xp: LaneMath, rows: int, vectors: int, width: Any, depth: Any, *operands: Any) -> None:
    builder, size = xp.builder, xp.vector.count
    a, b, c, addend = (Matrix(*cgutils.unpack_tuple(builder, matrix)) for matrix in operands[:4])
    alpha, beta = map(xp.wrap, operands[4:])
    cells = list(product(range(rows), range(vectors)))
    sums = {cell: cgutils.alloca_once_value(builder, xp.vector(None)) for cell in cells}

    def at(matrix: Matrix, row: Any, offset: Any) -> Any:
        return builder.gep(matrix.data, [builder.add(builder.mul(row, matrix.row), offset)])

    def total(cell: tuple[int, int]) -> Any:
        return xp.wrap(builder.load(sums[cell]))

    with cgutils.for_range(builder, depth) as loop:
        b_row = [xp.wrap(emit_load(builder, xp.vector, at(b, loop.index, WORD(j * size)))) for j in range(vectors)]
        for i in range(rows):
            a_element = xp.wrap(builder.load(at(a, WORD(i), builder.mul(loop.index, a.column))))
            for j in range(vectors):
                builder.store((total((i, j)) + a_element * b_row[j]).value, sums[i, j])

    counts = [None] * (vectors - 1) + [builder.sub(width, WORD((vectors - 1) * size))]
    with builder.if_else(cgutils.is_null(builder, addend.data)) as branches:
        for branch, adds in zip(branches, (False, True)):
            with branch:
                for i, j in cells:
                    value, place = alpha * total((i, j)), (WORD(i), WORD(j * size))
                    if adds:
                        value += beta * emit_load(builder, xp.vector, at(addend, *place), counts[j])
                    emit_store(builder, at(c, *place), value.value, counts[j])


@intrinsic
def tile(_: Any, rows: Any, width: Any, depth: Any, a: Any, b: Any, c: Any, addend: Any, alpha: Any, beta: Any) -> Any:
    """c = alpha a @ b + beta addend, for up to TILE_ROWS rows and TILE_VECTORS vectors of columns.

    Only `a` may have a column step. The rows of `b` must be readable in whole vectors.
    The addend may be null, or `c` itself.
    """
    vector, word = VectorType(a[0].dtype).ir, types.int64

    @define(types.void, word, word, word, a, b, c, addend, types.float64, types.float64)
    def typed(context: Any, builder: Any, height: Any, columns: Any, *rest: Any) -> None:
        last_vector = builder.udiv(builder.sub(columns, WORD(1)), WORD(vector.count))
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(height, WORD(TILE_VECTORS)), last_vector), done)
        for row_count, last in product(range(1, TILE_ROWS + 1), range(TILE_VECTORS)):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(row_count * TILE_VECTORS + last, builder.block)
            _emit_tile(LaneMath(builder, vector), row_count, last + 1, columns, *rest)
            builder.branch(done)
        builder.position_at_end(done)

    return typed
