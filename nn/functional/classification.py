"""Losses for classes, whose scores lie along dimension 1."""

import math

import numpy as np

from tinygrad_oni import Tensor, backend, log_softmax
from tinygrad_oni.autograd.record import record
from tinygrad_oni.backend.types import Array, Shape
from tinygrad_oni.ops.arguments import expect_choice, expect_float, expect_tensors
from tinygrad_oni.ops.indexing import Key, picked, summed_into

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


def _rows_and_labels(scores: Tensor, target: Tensor, ignore_index: int) -> tuple[Array, Array]:
    """The rows that count, and their classes."""
    shape, labels = scores._array.shape, target._array
    classes, expected = (shape[0], ()) if len(shape) == 1 else (shape[1], shape[:1] + shape[2:])
    if labels.shape != expected and (expected or labels.shape != (1,)):
        raise ValueError(f"scores of shape {shape} need a target of shape {expected}, but got {labels.shape}")
    if labels.dtype.kind not in "iu":
        raise RuntimeError(f"class indices must be integers, but got {target.dtype}")
    labels, rows = labels.astype(np.intp).ravel(), np.arange(labels.size)
    if 0 <= ignore_index < classes or not labels.size or np.maximum.reduce(labels.view(np.uintp)) >= classes:
        rows = rows[labels != ignore_index]
        labels = labels[rows]
        if (wrong := labels[(labels < 0) | (labels >= classes)]).size:
            raise IndexError(f"target {wrong[0]} is out of bounds for {classes} classes")
    return rows, labels


def _class_loss(
    log_probabilities: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    expect_choice("reduction", reduction, "mean", "sum", "none")
    table = _as_rows(log_probabilities, weight)
    rows, labels = _rows_and_labels(log_probabilities, target, ignore_index)
    weights = 1.0 if weight is None else weight._array[labels]
    key, divisor = backend.Distinct((rows, labels)), 1.0
    if reduction == "none":
        losses = picked(table, key) * (weights * (smoothing - 1))
    else:
        divisor = 1.0 if reduction == "sum" else len(rows) if weight is None else float(np.sum(weights))
        losses = _weighted_total(table, key, weights * ((smoothing - 1) / divisor if divisor else 0.0))
    if smoothing:
        average = picked((table if weight is None else table * weight.detach()).mean(1), backend.Distinct((rows,)))
        losses = losses - smoothing * (average if reduction == "none" else average.sum() / divisor)
    if reduction == "none":
        return summed_into(losses, backend.Distinct((rows,)), table.shape[:1]).reshape(target.shape)
    return losses if divisor else losses + math.nan  # the mean of nothing


def _weighted_total(table: Tensor, key: Key, weights: Array | float) -> Tensor:
    """(table[key] * weights).sum() as one op, since every training step ends in it."""
    array = table._array
    total = backend.quietly(lambda: np.add.reduce(array[key] * weights, out=...))
    return record("nll_loss", total, (table, _placed, key, weights, array.shape))


def _placed(grad: Tensor, key: Key, weights: Array | float, shape: Shape) -> Tensor:
    values = backend.apply(np.multiply, grad._array, weights)
    return record("nll_loss_backward", backend.sum_into(values, key, shape), (grad, _weighted_total, key, weights))


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """The negative of each target class's log-probability."""
    expect_float("nll_loss", input)
    expect_tensors("nll_loss", target)
    return _class_loss(input, target, weight, ignore_index, reduction, 0.0)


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
    log_probabilities = log_softmax(input, 1 if input._array.ndim > 1 else 0)
    if target._array.shape != input._array.shape or target._array.dtype.kind != "f":
        return _class_loss(log_probabilities, target, weight, ignore_index, reduction, label_smoothing)
    if ignore_index >= 0:
        raise RuntimeError("ignore_index needs class indices as the target, not probabilities")
    table, wanted = _as_rows(log_probabilities, weight), _as_rows(target, None)
    if label_smoothing:
        wanted = (1 - label_smoothing) * wanted + label_smoothing / table.shape[1]
    losses = -(table * (wanted if weight is None else wanted * weight)).sum(1)
    return reduce_loss(losses.reshape(input.shape[:1] + input.shape[2:] if input.ndim > 1 else ()), reduction)
