"""Losses for classes, whose scores lie along dimension 1."""

from tinygrad_oni import Tensor, backend, log_softmax
from tinygrad_oni.arrays import positions
from tinygrad_oni.backend.types import FLOATS
from tinygrad_oni.ops.arguments import expect_choice, expect_constant, expect_float, expect_tensors
from tinygrad_oni.ops.indexing import picked
from tinygrad_oni.ops.label_losses import CROSS_ENTROPY, NLL, fused_loss

__all__ = ["cross_entropy", "nll_loss"]


def reduce_loss(losses: Tensor, reduction: str) -> Tensor:
    expect_choice("reduction", reduction, "mean", "sum", "none")
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def _as_rows(scores: Tensor, weight: Tensor | None) -> Tensor:
    """One row of scores per sample and position."""
    if scores._array.ndim != 2:
        if not scores.ndim:
            raise RuntimeError("a 0-d tensor has no dimension for classes")
        scores = scores.unsqueeze(0) if scores.ndim == 1 else scores.movedim(1, -1).flatten(0, -2)
    if weight is not None and (weight.shape, weight.dtype) != (scores.shape[1:], scores.dtype):
        raise RuntimeError(
            f"weight must be {scores.dtype} of shape {scores.shape[1:]}, not {weight.dtype} {weight.shape}"
        )
    return scores


def _check_labels(scores: Tensor, target: Tensor) -> None:
    shape, labels = scores._array.shape, target._array
    expected = () if len(shape) == 1 else shape[:1] + shape[2:]
    if labels.shape != expected and (expected or labels.shape != (1,)):
        raise ValueError(f"scores of shape {shape} need a target of shape {expected}, but got {labels.shape}")
    if labels.dtype.kind not in "iu":
        raise RuntimeError(f"class indices must be integers, but got {target.dtype}")


def _class_loss(
    log_probabilities: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    expect_choice("reduction", reduction, "mean", "sum", "none")
    expect_constant("with class indices, the weight of a loss", weight)
    table = _as_rows(log_probabilities, weight)
    _check_labels(log_probabilities, target)
    ignored = target.reshape(-1).long() == ignore_index
    labels = target.reshape(-1).masked_fill(ignored, 0).long()._array
    complaint = "target {value} is out of bounds for {size} classes"
    backend.check_range(labels, 0, table._array.shape[1] - 1, IndexError, complaint)
    losses = picked(table, backend.Distinct((*positions(labels.shape), labels)))
    weights = 1.0 if weight is None else picked(weight, (labels,))
    losses = losses * (weights * (smoothing - 1))
    if smoothing:
        losses = losses - smoothing * (table if weight is None else table * weight).mean(1)
    losses = losses.masked_fill(ignored, 0)
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses.reshape(target.shape)
    return losses.sum() / ((~ignored).type_as(losses) * weights).sum()


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """The negative of each target class's log-probability."""
    expect_float("nll_loss", input)
    expect_tensors("nll_loss", target)
    fusable = weight is None and reduction in ("mean", "sum")
    loss = fused_loss(NLL, input, target, ignore_index, reduction) if fusable else None
    return _class_loss(input, target, weight, ignore_index, reduction, 0.0) if loss is None else loss


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits (N, C, ...) against class indices (N, ...), or against probabilities (N, C, ...)."""
    expect_tensors("cross_entropy", input, target)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must lie between 0 and 1, but got {label_smoothing}")
    if weight is None and not label_smoothing and reduction in ("mean", "sum"):
        loss = fused_loss(CROSS_ENTROPY, input, target, ignore_index, reduction)
        if loss is not None:
            return loss
    log_probabilities = log_softmax(input, 1 if input._array.ndim > 1 else 0)
    if target._array.shape != input._array.shape or target._array.dtype not in FLOATS:
        return _class_loss(log_probabilities, target, weight, ignore_index, reduction, label_smoothing)
    if ignore_index >= 0:
        raise RuntimeError("ignore_index needs class indices as the target, not probabilities")
    table, wanted = _as_rows(log_probabilities, weight), _as_rows(target, None)
    if label_smoothing:
        wanted = (1 - label_smoothing) * wanted + label_smoothing / table.shape[1]
    losses = -(table * (wanted if weight is None else wanted * weight)).sum(1)
    return reduce_loss(losses.reshape(input.shape[:1] + input.shape[2:] if input.ndim > 1 else ()), reduction)
