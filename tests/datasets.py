"""Small data sets in the official file formats."""

import gzip
import struct

import numpy as np

from tinygrad_oni.experiments.data import cifar10, fashion_mnist
from tinygrad_oni.experiments.data.dataset import Dataset


def write_idx_folder(folder, suffix=""):
    sample = fashion_mnist.load_sample()
    data = Dataset(sample.name, sample.train[:600], sample.test[:100], sample.classes)
    folder.mkdir(exist_ok=True)
    for prefix, split in ("train", data.train), ("t10k", data.test):
        for kind, array in ("images", split.inputs[:, 0]), ("labels", split.labels.astype("u1")):
            content = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()
            (folder / f"{prefix}-{kind}-idx{array.ndim}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
    return data


def write_cifar_folder(folder, pickler=None):
    """Six batches of four random images, in the binary layout or as `pickler` writes them."""
    rng = np.random.default_rng(0)
    pixels, labels = rng.integers(256, size=(6, 4, 3072), dtype=np.uint8), rng.integers(10, size=(6, 4), dtype=np.uint8)
    folder.mkdir(exist_ok=True)
    for name, rows, classes in zip(cifar10.BATCHES, pixels, labels):
        if pickler:
            (folder / name).write_bytes(pickler({b"data": rows, b"labels": classes.tolist()}))
        else:
            (folder / f"{name}.bin").write_bytes(np.column_stack([classes, rows]).tobytes())
    return pixels.reshape(-1, 3, 32, 32), labels.ravel()
