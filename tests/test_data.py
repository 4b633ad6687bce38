"""Data sets and DataLoader."""

import collections
import multiprocessing
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info


@same_as_torch
def test_batches_come_in_pytorchs_order(lib):
    data = lib.utils.data
    table = data.TensorDataset(lib.arange(22.0).view(11, 2), lib.arange(11))
    first, second = data.random_split(table, [0.7, 0.3])
    loaders = [
        data.DataLoader(table, 4),
        data.DataLoader(first, 3, shuffle=True, drop_last=True),
        data.DataLoader(second, 2, shuffle=True, generator=lib.Generator().manual_seed(1)),
        data.DataLoader(table, 5, sampler=data.WeightedRandomSampler(list(range(11)), 7)),
        data.DataLoader(table, 5, sampler=data.SubsetRandomSampler([1, 5, 7]), collate_fn=len),
    ]
    return [[len(loader), list(loader), list(loader)] for loader in loaders]


@same_as_torch
def test_examples_keep_their_structure(lib):
    examples = [
        {"x": np.full(2, i, np.float32), "pair": (i, i / 2), "name": f"n{i}", "flag": bool(i)} for i in range(3)
    ]
    return list(lib.utils.data.DataLoader(examples, 2))


def test_a_subclass_of_tensor_dataset_gets_single_indices():
    class Normalised(TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index] / self.tensors[0][index].max()

    assert next(iter(DataLoader(Normalised(oni.tensor([[1.0, 2], [2, 8]])), 2))).tolist() == [[0.5, 1], [0.25, 1]]


def test_a_stream_is_batched():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [batch.tolist() for batch in DataLoader(Stream(), 2)] == [[0, 1], [2, 3], [4]]


class Noisy(Dataset):
    def __len__(self):
        return 9

    def __getitem__(self, index):
        return index, oni.rand(()), np.random.rand()


def test_workers_keep_the_order_and_a_seed_repeats_their_noise():
    runs = []
    for workers in 1, 2:
        oni.manual_seed(3)
        runs.append([oni.cat(column) for column in zip(*DataLoader(Noisy(), 2, num_workers=workers))])
    assert_same(*runs)
    assert runs[0][0].tolist() == list(range(9))
    assert [len(set(column.tolist())) for column in runs[0]] == [9, 9, 9]


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 0}, {"shuffle": True, "sampler": [0]}, {"num_workers": -1}, {"persistent_workers": True}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataLoader([1, 2], **options)


def test_a_change_that_would_have_no_effect_is_refused():
    with pytest.raises(ValueError, match="batch_size cannot be changed"):
        DataLoader([1, 2]).batch_size = 2


@same_as_torch
def test_containers_and_mixed_numbers(lib):
    class Tokens(list):
        pass

    examples = [
        collections.OrderedDict(a=Tokens([first, 2]), b=collections.UserDict(c=np.float32(1), d=np.array(["x"])[0]))
        for first in (True, 2, 2.5)
    ]
    batch, single = lib.utils.data.default_collate(examples), lib.utils.data.default_convert(examples[0])
    return [
        (type(x).__name__, type(x["a"]).__name__, type(x["b"]).__name__, x["a"], x["b"]["c"]) for x in (batch, single)
    ]


@same_as_torch
def test_data_sets_that_fetch_in_their_own_way(lib):
    data = lib.utils.data

    class Bulk(data.TensorDataset):
        def __getitems__(self, indices):
            return [self.tensors[0][indices].sum()]

    class Faulty(data.Dataset):
        def __getitem__(self, index):
            return 1 / index

    table, batches = data.TensorDataset(lib.arange(3)), iter(data.DataLoader(Faulty(), sampler=[1, 0, 2]))
    loaders = [
        data.DataLoader(data.Subset(Bulk(lib.arange(9)), [8, 6, 1]), 2),
        data.DataLoader(table + data.Subset(table, [2]), 3),
        data.DataLoader(table, None, sampler=data.BatchSampler(range(3), 2, False)),
    ]
    first = next(batches)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    return [list(loader) for loader in loaders], first, list(batches), len(batches)


class Sharded(IterableDataset):
    """It rewinds at its end, and each worker reads its own share."""

    offset = 0

    def __iter__(self):
        info = get_worker_info()
        self.items = [*range(info.id + self.offset, 7 + self.offset, info.num_workers), None]
        return self

    def __next__(self):
        self.items.append(self.items.pop(0))
        if self.items[-1] is None:
            raise StopIteration
        return self.items[-1], os.getpid()


def shift(number):
    get_worker_info().dataset.offset = 100 * number


def test_workers_share_a_stream_and_can_persist():
    loader = DataLoader(Sharded(), 3, num_workers=2, worker_init_fn=shift, persistent_workers=True)
    abandoned = iter(loader)
    next(abandoned)
    epochs = [[[field.tolist() for field in batch] for batch in loader] for _ in range(2)]
    assert [values for values, _ in epochs[0]] == [[0, 2, 4], [101, 103, 105], [6]]
    assert epochs[0] == epochs[1]  # and so the same processes
    with pytest.raises(RuntimeError, match="later one"):
        next(abandoned)
    del loader, abandoned
    assert not multiprocessing.active_children()


class Large(Dataset):
    def __init__(self, context):
        self.tensor, self.array, self.reads = oni.ones(10_000_000), np.ones(10_000_000), context.Value("i")

    def __len__(self):
        return 2

    def __getitem__(self, index):
        with self.reads.get_lock():
            self.reads.value += 1
        self.array[0] = self.tensor.numpy().sum() + self.array.sum()
        status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
        return int(status["RssAnon"].split()[0]) // 1024, self.array[0]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_take_no_copy_of_the_arrays(method):
    dataset = Large(multiprocessing.get_context(method))
    megabytes, totals = zip(*DataLoader(dataset, None, num_workers=2, multiprocessing_context=method))
    assert max(megabytes) < 110  # the arrays alone have 120
    assert ([x.item() for x in totals], dataset.array[0], dataset.reads.value) == ([2e7, 2e7], 1, 2)


def misbehave(batch):
    return time.sleep(100) if batch == ["hang"] else os._exit(1) if batch == ["die"] else 1 / batch[0]


@pytest.mark.parametrize(
    ("item", "error", "message"),
    [(0, ZeroDivisionError, "zero"), ("hang", RuntimeError, "timed out"), ("die", RuntimeError, "exited")],
)
def test_trouble_in_a_worker_is_reported(item, error, message):
    with pytest.raises(error, match=message):
        list(DataLoader([1, item], num_workers=1, collate_fn=misbehave, timeout=2 if item == "hang" else 0))
