"""Small data sets in the official file formats."""

import gzip
import struct

from tinygrad_oni.experiments.data import fashion_mnist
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
