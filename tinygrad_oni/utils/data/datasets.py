"""Collections of examples."""

import bisect
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

from ...generator import Generator
from ...ops.arguments import expect_tensors
from ...ops.random import randperm
from ...tensor import Tensor


class Dataset[Example]:
    """Subclass it with `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[Example]) -> Dataset[Example]:
        return ConcatDataset([self, other])


def examples_at(dataset: Any, indices: Iterable[Any]) -> Any:
    """Through `__getitems__`, which a data set may have in order to fetch several at once."""
    fetch_all = getattr(dataset, "__getitems__", None)
    return fetch_all(indices) if fetch_all else [dataset[index] for index in indices]


class IterableDataset[Example](Dataset[Example]):
    """Subclass it with `__iter__`, for examples that come as a stream."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Dataset[Example]) -> Dataset[Example]:
        return ChainDataset([self, other])


class ConcatDataset[Example](Dataset[Example]):
    """Several data sets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(part, IterableDataset) for part in self.datasets):
            raise ValueError("ConcatDataset needs at least one data set, and no streams: those go in a ChainDataset")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Example:
        index = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, index)
        example: Example = self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]
        return example

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset[Example](IterableDataset[Example]):
    """Several streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Example]:
        return chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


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

    def __getitems__(self, indices: Iterable[Any]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return examples_at(self.dataset, [self.indices[index] for index in indices])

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
