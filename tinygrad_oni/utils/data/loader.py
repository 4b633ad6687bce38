"""DataLoader: from a data set to batches."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from ...generator import Generator
from .collation import default_collate, default_convert
from .datasets import IterableDataset
from .fetching import Fetcher, without_rewinding
from .samplers import BatchSampler, RandomSampler, SequentialSampler, draw_seed
lazy from .workers import BatchesFromWorkers, Workers

# The samplers have been built from these, so a later change would have no effect.
_FIXED = "dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"


class DataLoader[Example]:
    """Iterates over a data set in batches, which `num_workers` processes can prepare ahead.

    A TensorDataset, or a Subset of one, is batched in one step. There is no device to pin memory for.
    """

    _complete = False
    _workers: tuple[Any, Workers] | None = None  # the persistent ones, after the settings that they have

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        orders = [bool(shuffle), sampler is not None, batch_sampler is not None, is_stream]
        if sum(orders) > 1 or (batch_sampler is not None and (batch_size != 1 or drop_last)):
            raise ValueError(
                "shuffle, sampler, batch_sampler and an IterableDataset each set the order, so give only one"
            )
        if batch_size is None and drop_last:
            raise ValueError("with batch_size=None there are no batches for drop_last to drop")
        if min(num_workers, timeout, (prefetch_factor or 1) - 1) < 0:
            raise ValueError("num_workers, timeout and prefetch_factor cannot be negative")
        if not num_workers and (timeout or persistent_workers or multiprocessing_context is not None):
            raise ValueError("timeout, persistent_workers and multiprocessing_context need num_workers > 0")
        if sampler is None:
            ordered = itertools.repeat(None) if is_stream else SequentialSampler(dataset)
            sampler = RandomSampler(dataset, generator=generator) if shuffle else ordered
        self.batch_size = batch_size if batch_sampler is None else None
        if self.batch_size is not None:
            batch_sampler = BatchSampler(sampler, self.batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler, self.drop_last = dataset, sampler, batch_sampler, drop_last
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.generator, self.pin_memory, self.pin_memory_device = generator, pin_memory, pin_memory_device
        self.num_workers, self.persistent_workers, self.worker_init_fn = num_workers, persistent_workers, worker_init_fn
        self.prefetch_factor, self.timeout, self.in_order = prefetch_factor, timeout, in_order
        self.multiprocessing_context = multiprocessing_context
        self._complete = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._complete and name in _FIXED:
            raise ValueError(f"{name} cannot be changed once a DataLoader is made: make another")
        if name == "multiprocessing_context" and isinstance(value, str):
            value = multiprocessing.get_context(value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        return len(BatchSampler(self.dataset, self.batch_size or 1, self.drop_last))

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        indices = without_rewinding(iter(self._index_sampler))
        fetcher = Fetcher(self.dataset, self.collate_fn, self.batch_sampler is not None, self.drop_last)
        if not self.num_workers:
            draw_seed(self.generator)  # as with workers, so that the shuffles do not depend on them
            fetcher.rewind()
            return _Epoch(self, map(fetcher.fetch, indices))
        settings = self.collate_fn, self.num_workers, self.multiprocessing_context, self.worker_init_fn
        if self._workers is not None and self._workers[0] == settings and self._workers[1].dismiss.alive:
            workers = self._workers[1]
        else:
            workers = Workers(fetcher, *settings[1:], draw_seed(self.generator))
            self._workers = (settings, workers) if self.persistent_workers else None
        return _Epoch(
            self, BatchesFromWorkers(workers, indices, self.prefetch_factor or 2, self.timeout, self.in_order)
        )


class _Epoch:
    """Unlike a generator, it goes on to the next batch after one has raised."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._batches)
        except StopIteration:
            self._batches = iter(())  # which lets the workers go
            raise

    def __len__(self) -> int:
        return len(self._loader)
