"""Copies with the elements reordered or repeated."""

from collections.abc import Sequence
from typing import Any

from .. import backend
from ..autograd.record import record
from ..backend.types import INDEX
from ..registry import method
from ..tensor import Tensor, wrap
from .arguments import axes_of, axis_of, expect_choice, expect_nowhere, integers, new_shape
from .creation import as_tensor
from .gather import index_select
from .layout import clone
from .pieces import cat, split
from .views import broadcast_tensors

__all__ = ["flip", "meshgrid", "repeat_interleave", "roll", "tile"]


@method()
def flip(input: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    """Reverse the order along these dimensions."""
    listed = integers((dims, *more))
    axes = axes_of(listed, input.ndim) if listed else ()
    key = (*[slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim)], ...)
    return record("flip", backend.copy(backend.sliced(input._array, key)), (input, flip, axes))


@method()
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] = ()) -> Tensor:
    """Shift with wrap-around, along `dims` or else as if flattened."""
    steps, axes = integers((shifts,)), integers((dims,))
    if not axes and len(steps) == 1:
        return clone(roll(input.reshape(-1), steps, 0).reshape(input.shape))
    if len(steps) != len(axes):
        raise RuntimeError(f"roll needs one dimension for each shift, but got {shifts} and {dims}")
    for step, dim in zip(steps, axes):
        size = input.shape[axis_of(dim, input.ndim)]
        wrapped = step % size if size else 0
        input = cat(split(input, [size - wrapped, wrapped], dim)[::-1], dim)
    return input


@method()
def repeat(self: Tensor, *repeats: Any) -> Tensor:
    """Copies of the whole tensor, side by side, this many along each dimension."""
    counts = new_shape(repeats)
    if len(counts) < self.ndim:
        raise RuntimeError(f"repeat needs a count for each dimension of shape {self.shape}, but got {counts}")
    shape = (1,) * (len(counts) - self.ndim) + self.shape
    spread = self.reshape([n for size in shape for n in (1, size)]).expand(
        [n for pair in zip(counts, shape) for n in pair]
    )
    return clone(spread).contiguous().view([times * size for times, size in zip(counts, shape)])


@method()
def tile(input: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    """`repeat`, with missing leading counts taken as 1."""
    counts = integers((dims, *more))
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@method()
def repeat_interleave(
    input: Tensor, repeats: int | Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element, or each slice along `dim`, repeated in place."""
    x, axis = (input.reshape(-1), 0) if dim is None else (input, axis_of(dim, input.ndim))
    size = x.shape[axis]
    if isinstance(repeats, int) and repeats >= 0:
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        result = x.unsqueeze(axis + 1).expand(*before, size, repeats, *after)
        result = clone(result).view(*before, size * repeats, *after)
    else:
        result = index_select(x, axis, _repeated_indices(as_tensor(repeats), size))
    if output_size not in (None, result.shape[axis]):
        raise RuntimeError(f"output_size is {output_size}, but the repeats add up to {result.shape[axis]}")
    return result


def _repeated_indices(counts: Tensor, size: int) -> Tensor:
    complaint = f"repeats must be one count or {size}, and not negative"
    if counts.shape not in ((), (1,), (size,)) or counts.is_floating_point():
        raise RuntimeError(f"{complaint}, but got {counts.dtype} of shape {counts.shape}")
    expect_nowhere(counts < 0, complaint)
    ends = counts.expand(size).cumsum(0)._array
    # The index goes up by one wherever a run of repeats ends.
    rises = backend.full((int(counts.expand(size).sum()) + 1,), 0, INDEX)
    backend.add_at(rises, (ends,), backend.full((size,), 1, INDEX))
    return wrap(backend.running(backend.SUM, backend.sliced(rises, (slice(-1),)), 0))


def meshgrid(*tensors: Any, indexing: str | None = "ij") -> tuple[Tensor, ...]:
    """Each vector, expanded over the grid of all of them. "xy" swaps the first two dimensions."""
    expect_choice("indexing", indexing, "ij", "xy", None)
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    if any(vector.ndim > 1 for vector in vectors):
        raise RuntimeError(f"meshgrid needs vectors, but got shapes {[vector.shape for vector in vectors]}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    return broadcast_tensors(
        *[x.reshape([x.numel() if i == axis else 1 for i in range(len(axes))]) for x, axis in zip(vectors, axes)]
    )
