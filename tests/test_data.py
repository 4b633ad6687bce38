"""Data sets and DataLoader."""

import numpy as np
import pytest
from helpers import assert_same, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset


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


@pytest.mark.parametrize("options", [{"batch_size": 0}, {"shuffle": True, "sampler": [0]}, {"num_workers": -1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataLoader([1, 2], **options)
