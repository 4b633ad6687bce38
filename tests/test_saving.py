"""`save` and `load`."""

import io
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, assert_same, run_python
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


def test_tensors_from_a_file_are_writable_and_outlive_it(tmp_path):
    oni.save({"x": oni.ones(5000), "n": oni.tensor(3), "none": oni.ones(0, 2)}, tmp_path / "file")
    loaded = oni.load(tmp_path / "file")
    (tmp_path / "file").write_bytes(b"")
    assert (loaded["x"].mul_(2).sum().item(), loaded["n"].add_(1).item(), loaded["none"].shape) == (10_000, 4, (0, 2))


def test_a_file_keeps_its_permissions_and_a_new_one_gets_the_usual(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "private").touch(0o600)
    for name in "new", "private":
        oni.save(oni.ones(1), tmp_path / name)
    usual, new, private = ((tmp_path / name).stat().st_mode & 0o777 for name in ("usual", "new", "private"))
    assert (new, private) == (usual, 0o600)


def test_a_write_that_the_system_refuses_is_an_os_error(tmp_path):
    program = f"""
        import resource, tinygrad_oni as oni
        x, save = oni.ones(10_000), oni.save
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            save(x, {str(tmp_path / "file")!r})
        except OSError as error:
            print(error.strerror, error.filename)
    """
    assert (run_python(program), os.listdir(tmp_path)) == (f"File too large {tmp_path / 'file'}\n", [])


@given(st.integers(0, len(saved(everything())) - 1), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(place, change):
    data = bytearray(saved(everything()))
    data[place] ^= change
    try:
        loaded = oni.load(io.BytesIO(data))
    except ValueError:
        return
    assert_same(loaded, everything())


def test_a_changed_number_is_noticed(tmp_path):
    (tmp_path / "file").write_bytes(saved(oni.zeros(9))[:-1] + b"\x01")
    with pytest.raises(ValueError, match="checksum"):
        oni.load(tmp_path / "file")


class Narrow(io.RawIOBase):
    """Takes a few bytes at a time, up to a limit."""

    def __init__(self, room):
        self.room, self.content = room, b""

    def write(self, data):
        taken = bytes(data[: min(7, self.room - len(self.content))])
        self.content += taken
        return len(taken) or None


def test_a_file_that_takes_part_of_a_write_gets_the_rest_or_an_error():
    oni.save(everything(), file := Narrow(10**6))
    assert_same(oni.load(io.BytesIO(file.content)), everything())
    with pytest.raises(OSError, match="only 50 of"):
        oni.save(everything(), Narrow(50))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(oni.save, everything(), pipe)
        assert_same(oni.load(pipe), everything())
    assert (pipe.is_fifo(), os.listdir(tmp_path)) == (True, ["pipe"])
