"""DataLoader: from a data set to batches."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import numpy as np

from ... import backend, dtypes
from ...generator import Generator, manual_seed
from ...ops.creation import tensor
from ...ops.pieces import stack
from ...tensor import Tensor
from .datasets import IterableDataset, Subset, TensorDataset
from .samplers import BatchSampler, RandomSampler, SequentialSampler, draw_seed


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the examples' tensors, arrays and numbers, and keep the dicts and tuples around them."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return tensor(np.array(batch), dtype=dtypes.float64 if type(first) is float else None)
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, Sequence):
        if len({len(example) for example in batch}) > 1:
            raise RuntimeError("the examples of a batch differ in length: pass a collate_fn that pads them")
        fields = [default_collate(field) for field in zip(*batch)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    raise TypeError(f"cannot batch examples of type {type(first).__name__}: convert them, or pass a collate_fn")


def _takes_lists(dataset: Any) -> bool:
    """Whether one indexing gives a whole batch. A subclass's `__getitem__` may expect single examples."""
    lookup = type(dataset).__getitem__
    return lookup is TensorDataset.__getitem__ or (lookup is Subset.__getitem__ and _takes_lists(dataset.dataset))


def _fetch(dataset: Any, collate: Callable[[Any], Any], indices: list[Any]) -> Any:
    if collate is default_collate and _takes_lists(dataset):
        return list(dataset[list(indices)])
    return collate([dataset[index] for index in indices])


_in_worker: list[Any] = []


def _start_worker(*source: Any) -> None:
    backend.set_num_threads(1)
    _in_worker[:] = source


def _fetch_in_worker(indices: list[Any], seed: int) -> Any:
    # Seeded per batch, so that random transforms do not depend on which worker gets it.
    manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    return _fetch(_in_worker[0], _in_worker[1], indices)


class DataLoader[Example]:
    """Iterates over a data set in batches, which `num_workers` processes can prepare ahead.

    A TensorDataset, or a Subset of one, is batched in one step. There is no device to pin memory for.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
    ) -> None:
        orders = [bool(shuffle), sampler is not None, batch_sampler is not None, isinstance(dataset, IterableDataset)]
        if sum(orders) > 1 or (batch_sampler is not None and (batch_size != 1 or drop_last)):
            raise ValueError(
                "shuffle, sampler, batch_sampler and an IterableDataset each set the order, so give only one"
            )
        if num_workers < 0 or (num_workers and isinstance(dataset, IterableDataset)):
            raise ValueError(
                f"num_workers cannot be negative, and must be 0 for an IterableDataset, but is {num_workers}"
            )
        if sampler is None:
            ordered = dataset if isinstance(dataset, IterableDataset) else SequentialSampler(dataset)
            sampler = RandomSampler(dataset, generator=generator) if shuffle else ordered
        self.dataset, self.batch_size, self.sampler, self.drop_last = dataset, batch_size, sampler, drop_last
        self.batch_sampler = BatchSampler(sampler, batch_size, drop_last) if batch_sampler is None else batch_sampler
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor or 2
        self.collate_fn, self.generator = collate_fn or default_collate, generator

    def __len__(self) -> int:
        return len(self.batch_sampler)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        seed = draw_seed(self.generator)
        if isinstance(self.dataset, IterableDataset):
            return map(self.collate_fn, self.batch_sampler)
        if self.num_workers:
            return self._from_workers(seed)
        return (_fetch(self.dataset, self.collate_fn, indices) for indices in self.batch_sampler)

    def _from_workers(self, seed: int) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        with ProcessPoolExecutor(
            self.num_workers, initializer=_start_worker, initargs=(self.dataset, self.collate_fn)
        ) as pool:
            for number, indices in enumerate(self.batch_sampler):
                pending.append(pool.submit(_fetch_in_worker, indices, seed + number))
                if len(pending) > self.num_workers * self.prefetch_factor:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
