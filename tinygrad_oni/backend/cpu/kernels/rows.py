"""Work that walks along or between the rows of dense memory."""

from ..rows import ROWS_PER_CHUNK
from .compiler import kernel
from .elementwise import broadcast_step
from .llvm.calls import call_address
from .llvm.memory import MAX_ITEMS, Array, Arrays, Numbers, WordArray, address, itemsize, pointer_at, stack_words
from .llvm.simd import add, filled, lanes, load, store
from .team import share, threaded

ELEMENTS_PER_THREAD = 16_000
FORMULA_ELEMENTS_PER_THREAD = 4_000


@threaded
def _rows_part(
    part: int, parts: int, loop: int, arrays: Arrays, count: int, summed: int, rows: int, width: int, numbers: int
) -> None:
    pointers, steps, pitches, length = (
        stack_words(MAX_ITEMS),
        stack_words(MAX_ITEMS),
        stack_words(MAX_ITEMS),
        stack_words(1),
    )
    chunk = ROWS_PER_CHUNK if summed else 1
    (first, last), length[0], like = share(rows, chunk, part, parts), width, arrays[0].data
    for operand in range(count):
        steps[operand], pitches[operand] = broadcast_step(arrays, operand, 1), broadcast_step(arrays, operand, 2)
    for row in range(first, last):
        for operand in range(count - summed):
            pointers[operand] = address(arrays[operand].data) + row * pitches[operand]
        for operand in range(count - summed, count):
            if row % chunk == 0:
                pointers[operand] = address(arrays[operand].data) + row // chunk * pitches[operand]
                for j in range(0, width, lanes(like)):
                    store(pointer_at(pointers[operand], like) + j, filled(like, 0.0), width - j)
        call_address(loop, pointers, length, steps, numbers)


@kernel()
def run_rows(
    board: WordArray, loop: int, arrays: Arrays, count: int, summed: int, rows: int, width: int, numbers: Numbers
) -> bool:
    """Call a row formula's loop on each row. The last `summed` arrays have one row for each chunk of rows.

    Does nothing, and says so, unless the others broadcast to (rows, width) and have dense rows.
    """
    for operand in range(count - summed):
        array = arrays[operand]
        across, down = array.shape[array.ndim - 1] if array.ndim else 1, array.shape[0] if array.ndim == 2 else 1
        dense = 0 <= broadcast_step(arrays, operand, 1) <= itemsize(array.data)
        if not (dense and array.ndim <= 2 and across in (1, width) and down in (1, rows)):
            return False
    job = loop, arrays, count, summed, rows, width, address(numbers)
    _rows_part(board, rows * width // FORMULA_ELEMENTS_PER_THREAD, job)
    return True


@threaded
def _running_sum_part(part: int, parts: int, x: Array, out: Array, rows: int, width: int, backwards: bool) -> None:
    first, last = share(rows, 1, part, parts)
    for row in range(first, last):
        total, at, way = 0.0, row * width + (width - 1) * backwards, -1 if backwards else 1
        for _ in range(width):
            total += x.data[at]  # in float64, as one long chain of roundings would drift
            out.data[at] = total
            at += way


@kernel()
def running_sum(board: WordArray, x: Array, out: Array, rows: int, width: int, backwards: bool) -> None:
    _running_sum_part(board, rows * width // ELEMENTS_PER_THREAD, (x, out, rows, width, backwards))


@threaded
def _add_rows_part(part: int, parts: int, values: Array, indices: WordArray, total: Array, width: int) -> None:
    # Each thread owns a range of the target's rows, so repeated indices need no lock and add in order.
    low, high = share(total.shape[0], 1, part, parts)
    for row in range(indices.shape[0]):
        if low <= indices.data[row] < high:
            source, target = values.data + row * width, total.data + indices.data[row] * width
            for j in range(0, width, lanes(target)):
                store(target + j, add(load(target + j, width - j), load(source + j, width - j)), width - j)


@kernel()
def add_rows(board: WordArray, values: Array, indices: WordArray, total: Array, width: int) -> None:
    """total[indices[i]] += values[i]. An index outside the range is skipped."""
    _add_rows_part(board, indices.shape[0] * width // ELEMENTS_PER_THREAD, (values, indices, total, width))
