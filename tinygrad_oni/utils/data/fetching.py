"""Reading one batch from a data set, in whichever process."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .collation import default_collate
from .datasets import IterableDataset, Subset, TensorDataset, examples_at


def without_rewinding[Item](iterator: Iterator[Item]) -> Iterator[Item]:
    """Users' iterators may start again on a further `iter`, or when asked past their end. This one does neither."""
    return itertools.chain(map(next, itertools.repeat(iterator)))


def _takes_lists(dataset: Any) -> bool:
    """Whether one indexing gives a whole batch. A subclass's own lookups may expect otherwise."""
    lookups = [getattr(type(dataset), name, None) for name in ("__getitem__", "__getitems__")]
    if lookups == [Subset.__getitem__, Subset.__getitems__]:
        return _takes_lists(dataset.dataset)
    return lookups == [TensorDataset.__getitem__, None]


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    drop_last: bool
    stream: Iterator[Any] | None = None

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def rewind(self) -> None:
        if self.is_stream:
            self.stream = without_rewinding(iter(self.dataset))

    def fetch(self, indices: Any) -> Any:
        """Raises StopIteration at a stream's end. For a stream, only the number of indices counts."""
        if not self.batched:
            return self.collate(self.dataset[indices] if self.stream is None else next(self.stream))
        if self.stream is not None:
            examples = list(itertools.islice(self.stream, len(indices)))
            if len(examples) < (len(indices) if self.drop_last else 1):
                raise StopIteration
            return self.collate(examples)
        if self.collate is default_collate and _takes_lists(self.dataset):
            return list(self.dataset[list(indices)])
        return self.collate(examples_at(self.dataset, indices))
