"""CIFAR-10 (Krizhevsky, Nair and Hinton), in its binary or its pickled layout, as a folder or as the tar.gz."""

import gzip
import io
import pickle
import pickletools
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from ..errors import RunError
from .dataset import Dataset, Split
from .download import fetch

CLASSES = "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"
URL, CHECKSUM = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", "md5:c32a1d4ab5d03f1284b67883e8d87530"
ADVICE = "Pass --data with CIFAR-10's binary or Python version, as the tar.gz or unpacked."
BATCHES = *[f"data_batch_{number}" for number in range(1, 6)], "test_batch"
PIXELS = 3 * 32 * 32
MAX_BATCH_BYTES = 2**28  # an official one has 31 MB


class _Inert:
    """Stands in for NumPy's array and dtype, and only keeps the state that the pickle gives them."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    """Imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the old protocols
            return lambda text, _: str.encode(text, "latin-1")
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, but a data file may not run code")


def _from_pickle(data: bytes) -> Split:
    # The unpickler allocates whatever a length or a memo index asks for, and this pass allocates only what is there.
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("PUT") and int(argument or 0) > len(data):
            raise ValueError(f"it numbers an object {argument:,} in a file of {len(data):,} bytes")
    batch = _DataUnpickler(io.BytesIO(data), encoding="bytes").load()  # Python 2's strings are bytes
    entries = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
    array = entries["data"]
    if array.state:
        _, shape, dtype, by_column, raw = array.state
    else:
        raw, dtype, shape, order = array.arguments
        by_column = order == "F"
    if dtype.arguments[0] not in ("u1", b"u1") or shape[1:] != (PIXELS,):
        raise ValueError(f"its data is not rows of {PIXELS} bytes")
    pixels = np.frombuffer(raw, np.uint8).reshape(shape, order="F" if by_column else "C")
    return Split(pixels.reshape(-1, 3, 32, 32), np.fromiter(entries["labels"], np.int64))


def _from_binary(data: bytes) -> Split:
    if not data or len(data) % (1 + PIXELS):
        raise ValueError(f"its {len(data):,} bytes are not whole records of {1 + PIXELS:,}")
    records = np.frombuffer(data, np.uint8).reshape(-1, 1 + PIXELS)
    return Split(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64))


def read_batch(name: str, file: IO[bytes]) -> Split:
    data = file.read(MAX_BATCH_BYTES + 1)
    try:
        if len(data) > MAX_BATCH_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BATCH_BYTES:,} bytes")
        return _from_binary(data) if name.endswith(".bin") else _from_pickle(data)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise RunError(f"{name} is truncated, damaged or not a CIFAR-10 batch: {error}") from None


def _is_batch(name: str) -> bool:
    return PurePosixPath(name).name.removesuffix(".bin") in BATCHES


def _in_archive(path: Path) -> Iterator[tuple[str, Split]]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and _is_batch(member.name) and (file := archive.extractfile(member)):
                    yield member.name, read_batch(f"{path}: {member.name}", file)
    except tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile:
        raise RunError(f"{path} is truncated, damaged or not a tar archive") from None


def find_batches(folder: Path) -> list[Path]:
    """Those in the folder itself, or else in the folder that an official archive unpacks to."""
    for place in folder, folder / "cifar-10-batches-bin", folder / "cifar-10-batches-py":
        if place.is_dir() and (found := [path for path in sorted(place.iterdir()) if _is_batch(path.name)]):
            return found
    return sorted(folder.glob("cifar-10-*.tar*"))[:1]


def _batches(path: Path) -> Iterator[tuple[str, Split]]:
    for file in find_batches(path) if path.is_dir() else [path]:
        if _is_batch(file.name):
            with file.open("rb") as stream:
                yield file.name, read_batch(str(file), stream)
        else:
            yield from _in_archive(file)


def load(path: Path | None = None) -> Dataset:
    """From a folder or an archive or, without one, from the download cache."""
    path = path or fetch(URL, CHECKSUM, ADVICE)
    found = {PurePosixPath(name).stem: split for name, split in _batches(path)}
    if missing := [name for name in BATCHES if name not in found]:
        raise RunError(f"{path} lacks {', '.join(missing)}. {ADVICE}")
    sizes = {name: (len(split.inputs), len(split)) for name, split in found.items()}
    full = max(max(pair) for pair in sizes.values())
    if short := [name for name in BATCHES if sizes[name] != (full, full)]:
        raise RunError(f"{short[0]} in {path} is truncated: it has {min(sizes[short[0]]):,} examples, not {full:,}")
    *train, test = (found[name] for name in BATCHES)
    return Dataset(
        "CIFAR-10",
        Split(np.concatenate([s.inputs for s in train]), np.concatenate([s.labels for s in train])),
        test,
        CLASSES,
    )
