"""Sums of products over named dimensions, as matrix products."""

import math
import re
import string
from collections.abc import Sequence
from typing import Any

from ..tensor import Tensor
from .arguments import axis_of, expect_tensors, integers
from .promotion import promote_to_tensors

__all__ = ["einsum", "tensordot"]

type Label = str | int  # a letter, or a negative position within the ellipsis
type Labelled = tuple[Tensor, list[Label]]


def _labels(term: str, ellipsis_size: int) -> list[Label]:
    before, dots, after = term.partition("...")
    return [*before, *(range(-ellipsis_size, 0) if dots else ()), *after]


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[list[Label]], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, right)
    ):
        raise RuntimeError(f"{equation!r} is not an einsum equation for {len(operands)} operands")
    spare = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands)]
    inputs = [_labels(term, size) for term, size in zip(terms, spare)]
    if any(len(labels) != x.ndim for labels, x in zip(inputs, operands)):
        raise RuntimeError(f"{equation!r} does not match the shapes {[x.shape for x in operands]}")
    once = "".join(letter for letter in sorted(string.ascii_letters) if left.count(letter) == 1)
    output = _labels(right if arrow else f"...{once}", max(spare))
    if len(set(output)) != len(output) or not set(output) <= {label for labels in inputs for label in labels}:
        raise RuntimeError(f"each output label of {equation!r} must appear once, and among the inputs")
    return inputs, output


def _simplified(x: Tensor, labels: list[Label], needed: set[Label]) -> Labelled:
    """With repeated labels as diagonals, and labels that nothing else needs summed out."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = [axis for axis, other in enumerate(labels) if other == label][:2]
            if x.shape[first] != x.shape[second]:
                raise RuntimeError(f"the label {label} repeats in shape {x.shape} with different sizes")
            x, labels = (
                x.diagonal(0, first, second),
                [*[other for axis, other in enumerate(labels) if axis not in (first, second)], label],
            )
    summed = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(summed, dtype=x.dtype) if summed else x, [label for label in labels if label in needed]


def _contracted(left: Labelled, right: Labelled, needed: set[Label]) -> Labelled:
    (a, a_labels), (b, b_labels) = left, right
    sizes = dict(zip(a_labels, a.shape))
    for label, size in zip(b_labels, b.shape):
        if sizes.get(label, 1) not in (1, size) and size != 1:
            raise RuntimeError(f"the label {label} has the sizes {sizes[label]} and {size}, which do not broadcast")
        sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    shared = [label for label in a_labels if label in b_labels]
    batch, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in labels if label not in shared] for labels in (a_labels, b_labels))

    def as_matrices(x: Tensor, labels: list[Label], *groups: list[Label]) -> Tensor:
        order = [labels.index(label) for group in groups for label in group]
        return (
            x.expand([sizes[label] for label in labels])
            .permute(order)
            .reshape([math.prod(map(sizes.__getitem__, group)) for group in groups])
        )

    result = as_matrices(a, a_labels, batch, rows, inner) @ as_matrices(b, b_labels, batch, inner, columns)
    return result.reshape([sizes[label] for label in batch + rows + columns]), batch + rows + columns


def _evaluate(operands: Sequence[Tensor], inputs: list[list[Label]], output: list[Label]) -> Tensor:
    result = None
    for place, (x, labels) in enumerate(zip(promote_to_tensors(*operands), inputs)):
        later = {*output, *[label for rest in inputs[place + 1 :] for label in rest]}
        operand = _simplified(x, labels, later | set(result[1] if result else ()))
        result = _contracted(result, operand, later) if result else operand
    assert result is not None
    return result[0].permute([result[1].index(label) for label in output])


def einsum(equation: str, *operands: Any) -> Tensor:
    """Einstein summation, such as "bij,bjk->bik". Operands are combined from left to right."""
    if not isinstance(equation, str):
        raise TypeError("einsum takes its equation first, as a string")
    tensors = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    expect_tensors("einsum", *tensors)
    return _evaluate(tensors, *_parse(equation, tensors))


def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sum the products over a's last `dims` dimensions and b's first, or over two lists of dimensions."""
    pairs = (list(range(-dims, 0)), list(range(dims))) if isinstance(dims, int) else dims
    a_axes, b_axes = (
        [axis_of(dim, x.ndim) for dim in integers((listed,))] for x, listed in zip((a, b), pairs, strict=True)
    )
    if not len(set(a_axes)) == len(set(b_axes)) == len(a_axes) == len(b_axes):
        raise RuntimeError(f"tensordot needs equally many distinct dimensions of each tensor, but got {dims}")
    partners = dict(zip(b_axes, a_axes))
    a_labels: list[Label] = list(range(a.ndim))
    b_labels: list[Label] = [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return _evaluate((a, b), [a_labels, b_labels], [label for label in a_labels + b_labels if label not in a_axes])
