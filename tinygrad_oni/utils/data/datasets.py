"""Collections of examples."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from ...generator import Generator
from ...ops.arguments import expect_tensors
from ...ops.random import randperm
from ...tensor import Tensor


class Dataset[Example]:
    """Subclass it with `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")


class IterableDataset[Example](Dataset[Example]):
    """Subclass it with `__iter__`, for examples that come as a stream."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        expect_tensors("TensorDataset", *tensors)
        if len({len(tensor) for tensor in tensors}) != 1:
            raise ValueError(f"TensorDataset needs tensors of one length, but got shapes {[x.shape for x in tensors]}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset[Example](Dataset[Example]):
    """The examples of a data set at these indices."""

    def __init__(self, dataset: Dataset[Example], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Example:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: Generator | None = None) -> list[Subset[Any]]:
    """Disjoint random subsets, of these lengths or of these fractions."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for place in range(total - sum(counts)):
            counts[place % len(counts)] += 1
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"the lengths {list(lengths)} must add up to 1, or to the data set's {total}")
    order = randperm(total, generator=generator).tolist()
    return [Subset(dataset, order[end - count : end]) for count, end in zip(counts, accumulate(counts))]
