"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, MIT licence), in the official IDX files."""

import gzip
import math
import struct
import zlib
from importlib import resources
from pathlib import Path

import numpy as np

from tinygrad_oni.backend.types import NDArray

from ..errors import RunError
from .dataset import MAX_BYTES, Dataset, Split
from .download import fetch

CLASSES = "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"
URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}
ADVICE = (
    "Pass --data with a folder that holds Fashion-MNIST's four IDX files. On Debian or Ubuntu, "
    "`apt install dataset-fashion-mnist` puts them in /usr/share/datasets/fashion-mnist."
)


def read_idx(path: Path, ndim: int) -> NDArray:
    """An IDX file of bytes. Browsers unpack downloads without renaming them, so the content tells if it is gzipped."""
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            header = file.read(4 + 4 * ndim)
            if header[:4] != bytes([0, 0, 8, ndim]) or len(header) < 4 + 4 * ndim:
                raise RunError(f"{path} is not an IDX file of {'images' if ndim > 1 else 'labels'}")
            shape = struct.unpack(f">{ndim}I", header[4:])
            size = math.prod(shape)
            if math.prod(filter(None, shape)) > MAX_BYTES:
                raise RunError(
                    f"{path} claims to have the shape {shape}, which is over the limit of {MAX_BYTES:,} bytes"
                )
            data = file.read(size + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise RunError(f"{path} is truncated or damaged: {error}") from None
    if len(data) != size:
        raise RunError(
            f"{path} is {'truncated' if len(data) < size else 'too long'}: its header announces {size:,} bytes"
        )
    return np.frombuffer(data, np.uint8).reshape(shape)


def find_files(folder: Path) -> dict[str, Path]:
    """The official files in a folder, by name. Some unpackers write `images.idx3` for `images-idx3`."""
    names = {
        path.name.lower().removesuffix(".gz").replace(".idx", "-idx"): path
        for path in sorted(folder.iterdir())
        if path.is_file()
    }
    return {name: names[name] for name in CHECKSUMS if name in names}


def load(folder: Path | None = None) -> Dataset:
    """From a folder or, without one, from the download cache."""
    if folder is None:
        files = {name: fetch(f"{URL}/{name}.gz", checksum, ADVICE) for name, checksum in CHECKSUMS.items()}
    elif missing := CHECKSUMS.keys() - (files := find_files(folder)).keys():
        raise RunError(f"{folder} lacks {', '.join(sorted(missing))} (gzipped or not)")

    def split(prefix: str) -> Split:
        images, labels = (
            read_idx(files[f"{prefix}-images-idx3-ubyte"], 3),
            read_idx(files[f"{prefix}-labels-idx1-ubyte"], 1),
        )
        return Split(images[:, None], labels.astype(np.int64))

    return Dataset("Fashion-MNIST", split("train"), split("t10k"), CLASSES)


def load_sample() -> Dataset:
    """The first 5,000 training and 1,000 test images, which ship with the package."""
    with (resources.files(__package__) / "fashion-mnist-sample.npz").open("rb") as file, np.load(file) as arrays:
        train, test = (
            Split(arrays[f"x_{part}"][:, None], arrays[f"y_{part}"].astype(np.int64)) for part in ("train", "test")
        )
    return Dataset("Fashion-MNIST sample", train, test, CLASSES)
