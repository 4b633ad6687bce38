"""The orders in which examples are visited."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from ... import dtypes
from ...generator import Generator
from ...ops.creation import as_tensor
from ...ops.random import multinomial, randint, randperm


def draw_seed(generator: Generator | None) -> int:
    return int(randint(2**63, (), generator=generator))


class Sampler[Index]:
    """Subclass it with `__iter__`, which yields indices, and if possible `__len__`."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new shuffle each time or, with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.num_samples, self.generator = (
            data_source,
            replacement,
            num_samples,
            generator,
        )
        if len(self) < 1 or not len(data_source):
            raise ValueError("cannot sample at random from an empty data set, or draw no samples")

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.data_source), self.generator or Generator().manual_seed(draw_seed(None))
        if self.replacement:
            yield from randint(size, (len(self),), generator=generator).tolist()
            return
        for done in range(0, len(self) + 1, size):
            yield from randperm(size, generator=generator).tolist()[: len(self) - done]

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for place in randperm(len(self), generator=self.generator).tolist():
            yield self.indices[place]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.weights, self.num_samples = as_tensor(weights, dtypes.float64), num_samples
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's items in lists. `drop_last` leaves out a short last one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, but got {batch_size!r}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        for batch in itertools.batched(self.sampler, self.batch_size, strict=False):
            if len(batch) == self.batch_size or not self.drop_last:
                yield list(batch)
            if len(batch) < self.batch_size:  # some samplers start again when they are asked once more
                return

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size  # type: ignore[arg-type]
