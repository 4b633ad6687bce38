"""A user's data set as arrays in an .npz file."""

import zipfile
from pathlib import Path

import numpy as np

from tinygrad_oni.backend.types import NDArray

from ..errors import RunError
from .dataset import MAX_BYTES, Dataset, Split, hold_out

_INPUTS, _LABELS = ("x", "images", "inputs", "data", "arr_0"), ("y", "labels", "targets", "target", "arr_1")
_CHANNEL_COUNTS = 1, 3, 4


def _read(path: Path) -> dict[str, NDArray]:
    with path.open("rb") as file:
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) <= MAX_BYTES:
                file.seek(0)
                return {name.lower(): np.asarray(array) for name, array in np.load(file).items()}
        except Exception as error:  # zipfile, zlib and NumPy's header parser raise many kinds between them
            raise RunError(f"{path} is truncated, damaged, or not an .npz of plain arrays: {error}") from None
    raise RunError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")


def _find(arrays: dict[str, NDArray], *parts: str) -> tuple[NDArray, NDArray] | None:
    """The inputs and labels of the first of these parts that is there, as in x_train or train_images."""
    for part in parts:
        inputs, labels = (
            [name for stem in stems for name in {f"{stem}_{part}", f"{part}_{stem}", stem + part} if name in arrays]
            for stems in (_INPUTS, _LABELS)
        )
        if inputs or labels:
            if len(inputs) != 1 or len(labels) != 1:
                raise RunError(
                    f"expected one array of inputs and one of labels, but found {', '.join(inputs + labels)}"
                )
            return arrays[inputs[0]], arrays[labels[0]]
    return None


def _as_inputs(array: NDArray) -> NDArray:
    """Rows of features, or images with their channels first."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4:
        raise RunError(f"the inputs must be numbers in 1 to 4 dimensions, but are {array.dtype} of shape {array.shape}")
    with np.errstate(over="ignore"):
        array = array if array.dtype == np.uint8 else array.astype(np.float32)
    if not np.isfinite(array).all():
        raise RunError(f"input {np.argwhere(~np.isfinite(array))[0, 0]} holds a NaN, or a number too large for float32")
    if array.ndim == 4:
        first, last = (size in _CHANNEL_COUNTS for size in array.shape[1::2])
        if first and last:
            raise RunError(
                f"in shape {array.shape} the channels could be first or last: save the inputs as rows of features"
            )
        return np.ascontiguousarray(array.transpose(0, 3, 1, 2) if last else array)
    return array if array.ndim == 2 else array[:, None]


def _as_labels(array: NDArray) -> NDArray:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "biuf" and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    whole = array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    if array.ndim != 1 or not (whole or array.dtype.kind in "biuUS"):
        raise RunError(
            f"the labels must be whole numbers, names or one-hot rows, but are {array.dtype} of shape {array.shape}"
        )
    return (
        np.strings.decode(array)
        if array.dtype.kind == "S"
        else array
        if array.dtype.kind == "U"
        else array.astype(np.int64)
    )


def load(path: Path) -> Dataset:
    arrays = _read(path)
    try:
        train, test = _find(arrays, "train", ""), _find(arrays, "test", "val")
        if train is None:
            raise RunError(
                f"expected x and y, or x_train, y_train, x_test and y_test, but found {', '.join(arrays) or 'nothing'}"
            )
        parts = [(_as_inputs(inputs), _as_labels(labels)) for inputs, labels in filter(None, (train, test))]
    except (RunError, UnicodeError) as error:
        raise RunError(f"{path}: {error}") from None
    names = np.unique(np.concatenate([labels for _, labels in parts]))
    splits = [Split(inputs, np.searchsorted(names, labels.astype(names.dtype))) for inputs, labels in parts]
    first, second = splits if test else hold_out(path.name, splits[0])
    return Dataset(path.name, first, second, tuple(map(str, names)))
