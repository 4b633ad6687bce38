"""From indices to vectors."""

import tinygrad_oni as oni
from tinygrad_oni import Tensor, backend, no_grad
from tinygrad_oni.autograd.record import record
from tinygrad_oni.ops.gather import checked_indices
from tinygrad_oni.ops.indexing import picked
from tinygrad_oni.tensor import wrap

__all__ = ["embedding", "one_hot"]


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """The rows of `weight` at these indices. The row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are used are first scaled down to it, in place.
    """
    if weight.ndim != 2 or not -len(weight) <= (padding_idx or 0) < max(len(weight), 1):
        raise RuntimeError(
            f"embedding needs a matrix that has the row padding_idx={padding_idx}, but got shape {weight.shape}"
        )
    indices = checked_indices("embedding", input, len(weight))
    if max_norm is not None:
        with no_grad():
            used = wrap(backend.reshape(indices, (-1,)))
            norms = weight[used].norm(norm_type, 1, keepdim=True)
            if (norms > max_norm).any():
                weight[used] *= oni.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    rows = picked(weight, (indices,))
    if not rows.requires_grad or (padding_idx is None and not scale_grad_by_freq):
        return rows
    chosen = wrap(backend.copy(indices))
    shares = weight.new_ones(chosen.shape)
    if scale_grad_by_freq:
        shares = 1 / weight.new_zeros(len(weight)).index_add_(0, chosen.view(-1), shares.view(-1))[chosen]
    shares = shares if padding_idx is None else shares * (chosen != padding_idx % len(weight))
    return record("scale_gradient", rows._array, (rows, oni.mul, shares[..., None]))


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension, with 1 at each index. By default it is just long enough."""
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return (wrap(checked_indices("one_hot", tensor, classes))[..., None] == oni.arange(classes)).long()
