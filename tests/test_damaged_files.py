"""Every reader, given a file with random damage, either reads it or says what is wrong."""

import gzip
import io
import pickle
import shutil

import numpy as np
import pytest
from datasets import write_cifar_folder
from hypothesis import given, settings, strategies as st
from PIL import Image
from test_cifar10 import as_python_2_wrote_it
from test_saving import everything

import tinygrad_oni as oni
from tinygrad_oni.experiments.data import arrays, cifar10, fashion_mnist, image_folder
from tinygrad_oni.experiments.errors import RunError

IDX = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 3, *range(18)])
BATCH = {b"data": np.ones((1, 3072), np.uint8), b"labels": [3]}


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def archive(folder):
    write_cifar_folder(folder / "batches")
    return (folder / shutil.make_archive(folder / "all", "gztar", folder / "batches")).read_bytes()


def image(kind):
    return lambda _: written(lambda file: Image.new("RGB", (5, 4), "red").save(file, kind)), image_folder._read


def batch(path):
    return cifar10.read_batch("data_batch_1", io.BytesIO(path.read_bytes()))


READERS = {
    "idx": (lambda _: IDX, lambda path: fashion_mnist.read_idx(path, 3)),
    "gzipped idx": (lambda _: gzip.compress(IDX, mtime=0), lambda path: fashion_mnist.read_idx(path, 3)),
    "old pickle": (lambda _: as_python_2_wrote_it(BATCH), batch),
    "new pickle": (lambda _: pickle.dumps(BATCH, 5), batch),
    "tar.gz": (archive, cifar10.load),
    "npz": (lambda _: written(lambda file: np.savez(file, x=np.eye(9), y=np.arange(9) % 2)), arrays.load),
    "compressed npz": (
        lambda _: written(lambda file: np.savez_compressed(file, x=np.eye(9), y=np.arange(9) % 2)),
        arrays.load,
    ),
    "safetensors": (lambda _: written(lambda file: oni.save(everything(), file)), oni.load),
    **{kind: image(kind) for kind in ["PNG", "JPEG", "BMP", "GIF", "TIFF"]},
}
# Structure lies near the two ends of a file.
edits = st.lists(st.tuples(st.integers(-200, 900), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", READERS)
def test_damage_gives_only_clear_errors(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)  # a header may claim a size that takes seconds to fill
    (make, read), refusal = READERS[kind], ValueError if kind == "safetensors" else RunError
    original, path, refusals = make(tmp_path), tmp_path / "file", []
    path.write_bytes(original)
    read(path)

    @settings(max_examples=4 * settings().max_examples)
    @given(edits)
    def damage(changes):
        data = bytearray(original)
        for place, length, replacement in changes:
            data[place % len(original) : place % len(original) + length] = replacement
        path.write_bytes(data)
        try:
            read(path)
        except refusal as error:
            refusals.append(str(error))

    damage()
    assert refusals
    assert all("file" in message or "data_batch" in message for message in refusals)
