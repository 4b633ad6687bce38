"""`save` and `load`."""

import io
import json
import math
import os

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, assert_same
from hypothesis import given, strategies as st

import tinygrad_oni as oni


def everything():
    return {
        "weights": {"0.weight": oni.arange(6.0).view(2, 3).t(), "count": oni.tensor(3), "none": oni.zeros(0, 2)},
        "weights.count": oni.tensor([True, False]),
        "state": {0: {"step": 2, "array": np.arange(3, dtype=np.uint8)}, (1, "a"): None},
        "settings": [(0.9, math.inf), "é\n", False, 2**70],
    }


def saved(value):
    file = io.BytesIO()
    oni.save(value, file)
    return file.getvalue()


def test_nested_data_comes_back_whole():
    loaded = oni.load(io.BytesIO(saved(everything())))
    assert_same(loaded, everything())
    assert (type(loaded["settings"][0]), type(loaded["state"][0]["array"])) == (tuple, np.ndarray)
    assert oni.load(io.BytesIO(saved(oni.ones(1, requires_grad=True)))).requires_grad


def test_a_file_of_format_version_1_opens():
    assert_same(oni.load(ROOT / "tests/files/version1.safetensors"), everything())


def test_files_pass_to_and_from_pytorch(tmp_path, torch):
    import safetensors.torch

    values = torch.tensor([[1.5, -0.0078125], [3e4, float("inf")]])
    theirs = {str(kind): values.to(kind) for kind in (torch.bfloat16, torch.float16, torch.float32)}
    safetensors.torch.save_file(theirs, tmp_path / "theirs")
    assert_same(oni.load(tmp_path / "theirs"), {name: value.float() for name, value in theirs.items()})
    model = oni.nn.Sequential(oni.nn.BatchNorm1d(2))
    oni.save(model.state_dict(), tmp_path / "ours")
    loaded = safetensors.torch.load_file(tmp_path / "ours")
    assert_same({name: loaded[name] for name in model.state_dict()}, model.state_dict())
    torch.save(theirs, tmp_path / "pickled")
    with pytest.raises(ValueError, match=r"as torch\.save writes"):
        oni.load(tmp_path / "pickled")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    oni.save([1], tmp_path / "file")
    with pytest.raises(TypeError, match=r"cannot save Linear at model.*state_dict"):
        oni.save({"model": oni.nn.Linear(1, 1)}, tmp_path / "file")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space left on device: .*file'"):
        oni.save([2], tmp_path / "file")
    assert (oni.load(tmp_path / "file"), os.listdir(tmp_path)) == ([1], ["file"])


def test_a_newer_format_is_named():
    data = safetensors.numpy.save({}, {"tinygrad_oni": json.dumps({"version": 2, "data": None})})
    with pytest.raises(ValueError, match="format version 2"):
        oni.load(io.BytesIO(data))


@given(st.integers(0, len(saved(everything())) - 1))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(ValueError, match="damaged, or is not a safetensors file"):
        oni.load(io.BytesIO(saved(everything())[:length]))
