"""Sharing a data set among ranks."""

from collections.abc import Iterator, Sized

from ... import distributed
from ...generator import Generator
from ...ops.random import randperm
from .samplers import Sampler


class DistributedSampler(Sampler[int]):
    """This rank's share of the indices. Call `set_epoch` before each epoch, or every epoch is shuffled alike.

    All ranks get equally many, by repeating the first few examples or, with `drop_last`, leaving out the last few.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"there is no rank {self.rank} among {self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return (len(self.dataset) + (0 if self.drop_last else self.num_replicas - 1)) // self.num_replicas

    def __iter__(self) -> Iterator[int]:
        generator, size = Generator().manual_seed(self.seed + self.epoch), len(self.dataset)
        order = randperm(size, generator=generator).tolist() if self.shuffle else range(size)
        yield from (order[i % size] for i in range(self.rank, len(self) * self.num_replicas, self.num_replicas))
