"""Runs a ufunc-style inner loop, NumPy's or a formula's, over broadcast arrays on all threads."""

from .compiler import jit, kernel
from .llvm.calls import call_address
from .llvm.memory import (
    MAX_ITEMS,
    Arrays,
    Numbers,
    Pointer,
    WordArray,
    Words,
    address,
    copy_bytes,
    itemsize,
    pointer_at,
    stack_words,
)
from .llvm.simd import lanes, load_every, load_strided, store
from .team import share, threaded

MAX_AXES = 64  # NumPy's own limit
STEP_TABLE = MAX_ITEMS * MAX_AXES
REPEATED_BYTES = 4096
REPEATED_WORDS = MAX_ITEMS * REPEATED_BYTES // 8
STAGED_BYTES = 2048
STAGED_WORDS = MAX_ITEMS * STAGED_BYTES // 8
ACCESSES_PER_THREAD = 36_000


@jit
def broadcast_step(arrays: Arrays, operand: int, axis_from_end: int) -> int:
    array = arrays[operand]
    axis = array.ndim - axis_from_end
    return array.strides[axis] if axis >= 0 and array.shape[axis] != 1 else 0


@jit
def _all_broadcast_to_last(arrays: Arrays, count: int) -> bool:
    result = arrays[count - 1]
    for operand in range(count - 1):
        array = arrays[operand]
        if array.ndim > result.ndim:
            return False
        for axis in range(array.ndim):
            if array.shape[axis] != 1 and array.shape[axis] != result.shape[result.ndim - array.ndim + axis]:
                return False
    return True


@jit
def _merge_axes(arrays: Arrays, count: int, sizes: Words, steps: Words) -> int:
    """Describe the walk in as few axes as possible, innermost first, in the result's memory order."""
    result, order, kept = arrays[count - 1], stack_words(MAX_AXES), 0
    for axis in range(result.ndim):
        if result.shape[axis] != 1:
            place = kept
            while place and abs(result.strides[order[place - 1]]) > abs(result.strides[axis]):
                order[place] = order[place - 1]
                place -= 1
            order[place] = axis
            kept += 1
    axes, sizes[0] = 1, 1
    for operand in range(count):
        steps[operand] = 0
    for place in range(kept):
        new, continues = steps + (axes if place else 0) * count, True
        for operand in range(count):
            new[operand] = broadcast_step(arrays, operand, result.ndim - order[place])
            continues &= new[operand] == steps[(axes - 1) * count + operand] * sizes[axes - 1]
        if not continues:
            sizes[axes] = 1
            axes += 1
        sizes[axes - 1] *= result.shape[order[place]]
    return axes


@jit
def _lengthen_rows(starts: Words, count: int, sizes: Words, steps: Words, repeats: Words) -> None:
    """Where short rows meet a vector that is the same for all, as with a bias, repeat it and take many rows as one."""
    times = REPEATED_BYTES // max(1, sizes[0] * steps[count - 1])
    for operand in range(count):
        along, down = steps[operand], steps[count + operand]
        if times < 2 or not (down == along * sizes[0] or (down == 0 and 0 < along == steps[count - 1])):
            return
    for operand in range(count):
        row_bytes = steps[operand] * sizes[0]
        if steps[count + operand] == row_bytes:
            steps[count + operand] *= times
        else:
            copy = address(repeats) + operand * REPEATED_BYTES
            for time in range(times):
                copy_bytes(copy + time * row_bytes, starts[operand], row_bytes)
            starts[operand] = copy
    sizes[0] *= times


@jit
def _is_strided(step: int, like: Pointer) -> bool:
    return not 0 <= step <= itemsize(like)


@jit
def gather(source: Pointer, step: int, target: Pointer, count: int) -> None:
    size = lanes(target)
    whole = (count - 1) // size * size  # short of the end, which `load_every` would read past
    for i in range(0, whole, size):
        at = source + i * step
        if 2 <= step <= 4:
            values = load_every(at, 2) if step == 2 else load_every(at, 3) if step == 3 else load_every(at, 4)
        else:
            values = load_strided(at, step)
        store(target + i, values, size)
    for i in range(whole, count):
        target[i] = source[i * step]


@jit
def _call_through_buffers(
    loop: int, data: int, pointers: Words, length: int, steps: Words, inputs: int, count: int, like: Pointer
) -> None:
    """Loops are quick only on contiguous memory, so strided operands are copied there and back."""
    buffers, staged, dense = address(stack_words(STAGED_WORDS)), stack_words(MAX_ITEMS), stack_words(MAX_ITEMS)
    size, span = itemsize(like), stack_words(1)
    for start in range(0, length, STAGED_BYTES // size):
        span[0] = block = min(STAGED_BYTES // size, length - start)
        for operand in range(count):
            staged[operand], dense[operand] = pointers[operand] + start * steps[operand], steps[operand]
            if _is_strided(steps[operand], like):
                source, step = pointer_at(staged[operand], like), steps[operand] // size
                staged[operand], dense[operand] = buffers + operand * STAGED_BYTES, size
                if operand < inputs:
                    gather(source, step, pointer_at(staged[operand], like), block)
        call_address(loop, staged, span, dense, data)
        for operand in range(inputs, count):
            if _is_strided(steps[operand], like):
                buffer, step = pointer_at(staged[operand], like), steps[operand] // size
                target = pointer_at(pointers[operand], like) + start * step
                for i in range(block):
                    target[i * step] = buffer[i]


@threaded
def _walk(
    part: int,
    parts: int,
    loop: int,
    data: int,
    starts: Words,
    inputs: int,
    count: int,
    like: Pointer,
    total: int,
    axes: int,
    sizes: Words,
    steps: Words,
) -> None:
    position, end = share(total, 64, part, parts)
    pointers, index, length = stack_words(MAX_ITEMS), stack_words(MAX_AXES), stack_words(1)
    rest, strided = position, False
    for operand in range(count):
        strided |= _is_strided(steps[operand], like)
    for axis in range(axes):
        rest, index[axis] = divmod(rest, sizes[axis])
    while position < end:
        for operand in range(count):
            pointer = starts[operand]
            for axis in range(axes):
                pointer += index[axis] * steps[axis * count + operand]
            pointers[operand] = pointer
        length[0] = min(sizes[0] - index[0], end - position)
        position += length[0]
        if strided:
            _call_through_buffers(loop, data, pointers, length[0], steps, inputs, count, like)
        else:
            call_address(loop, pointers, length, steps, data)
        index[0] = 0
        for axis in range(1, axes):
            index[axis] += 1
            if index[axis] < sizes[axis]:
                break
            index[axis] = 0


@kernel()
def run_loop(
    board: WordArray, loop: int, loop_data: int, arrays: Arrays, inputs: int, count: int, numbers: Numbers
) -> bool:
    """`arrays` holds the inputs and then the results. Does nothing, and says so, unless all fit the last."""
    if not _all_broadcast_to_last(arrays, count):
        return False
    sizes, steps = stack_words(MAX_AXES), stack_words(STEP_TABLE)
    axes, total = _merge_axes(arrays, count, sizes, steps), 1
    for axis in range(axes):
        total *= sizes[axis]
    starts = stack_words(MAX_ITEMS)
    for operand in range(count):
        starts[operand] = address(arrays[operand].data)
    if axes == 2 and total > REPEATED_BYTES:
        _lengthen_rows(starts, count, sizes, steps, stack_words(REPEATED_WORDS))
    if total:
        job = loop, loop_data or address(numbers), starts, inputs, count, arrays[0].data, total, axes, sizes, steps
        _walk(board, total * count // ACCESSES_PER_THREAD, job)
    return True
