"""Reading CIFAR-10's two layouts, and augmenting it."""

import io
import os
import pickle
import shutil
import struct

import numpy as np
import pytest
from datasets import write_cifar_folder

from tinygrad_oni.experiments.augmentation import crop_and_flip
from tinygrad_oni.experiments.cli import main
from tinygrad_oni.experiments.data import cifar10
from tinygrad_oni.experiments.errors import RunError


def as_python_2_wrote_it(batch):
    """Protocol 2, with byte strings for text and NumPy's old module names."""

    def string(data):
        return b"T" + struct.pack("<I", len(data)) + data

    dtype = (
        b"cnumpy\ndtype\n"
        + string(b"u1")
        + b"K\x00K\x01\x87R(K\x03"
        + string(b"|")
        + b"NNN"
        + b"J\xff\xff\xff\xff" * 2
        + b"K\x00tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + string(b"b") + b"\x87R"
    state = (
        b"(K\x01M"
        + struct.pack("<H", len(batch[b"data"]))
        + b"M\x00\x0c\x86"
        + dtype
        + b"\x89"
        + string(batch[b"data"].tobytes())
        + b"tb"
    )
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in batch[b"labels"]) + b"e"
    return b"\x80\x02}(" + string(b"data") + array + state + string(b"labels") + labels + b"u."


PICKLERS = [
    as_python_2_wrote_it,
    *[lambda batch, protocol=protocol: pickle.dumps(batch, protocol) for protocol in (2, 4, 5)],
]


@pytest.mark.parametrize("pickler", [None, *PICKLERS])
@pytest.mark.parametrize("form", ["folder", "parent", "archive", "folder with the archive"])
def test_every_layout_gives_the_same_data(pickler, form, tmp_path):
    folder = tmp_path / ("cifar-10-batches-py" if pickler else "cifar-10-batches-bin")
    images, labels = write_cifar_folder(folder, pickler)
    path = folder if form == "folder" else tmp_path
    if "archive" in form:
        archive = shutil.make_archive(tmp_path / "cifar-10-data", "gztar", tmp_path, folder.name)
        shutil.rmtree(folder)
        path = tmp_path / archive if form == "archive" else tmp_path
    data = cifar10.load(path)
    assert np.array_equal(np.concatenate([data.train.inputs, data.test.inputs]), images)
    assert np.array_equal(np.concatenate([data.train.labels, data.test.labels]), labels)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    write_cifar_folder(tmp_path, lambda batch: pickle.dumps(Trap()))
    with pytest.raises(RunError, match="may not run code"):
        cifar10.load(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("pickler", "keep"), [(None, 5000), (None, 3073), (None, 0), (as_python_2_wrote_it, 5000)])
def test_a_truncated_batch_is_named(pickler, keep, tmp_path):
    write_cifar_folder(tmp_path, pickler)
    (path,) = tmp_path.glob("data_batch_3*")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(RunError, match=r"data_batch_3.* is truncated"):
        cifar10.load(tmp_path)


def test_each_augmented_image_is_a_crop_of_its_own_reflection():
    images = np.random.default_rng(0).integers(256, size=(200, 2, 9, 11), dtype=np.uint8)
    padded, found = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)], "reflect"), set()
    for source, crop in zip(padded, crop_and_flip(images)):
        moves = [(i, j, way) for i in range(9) for j in range(9) for way in (1, -1)]
        found.add(
            next(
                (i, j, way) for i, j, way in moves if np.array_equal(source[:, i : i + 9, j : j + 11][..., ::way], crop)
            )
        )
    assert [len(set(values)) for values in zip(*found)] == [9, 9, 2]


def test_the_vgg_command(tmp_path, capsys):
    write_cifar_folder(tmp_path / "data")
    assert main(f"train vgg --g 1 --k 1 --epochs 2 --data {tmp_path}/data --out {tmp_path}/run".split()) == 0
    assert "epoch 2/2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("opcodes", "cause"),
    [(b"Nr\xff\xff\xff\x7f.", "numbers an object"), (b"\x96" + (2**35).to_bytes(8, "little") + b".", "only 1 remain")],
)
def test_a_damaged_pickle_cannot_ask_for_gigabytes(opcodes, cause):
    with pytest.raises(RunError, match=cause):
        cifar10.read_batch("data_batch_1", io.BytesIO(b"\x80\x05" + opcodes))
