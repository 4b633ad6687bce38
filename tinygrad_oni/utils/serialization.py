"""`save` and `load`, on safetensors. The format is described in docs/saving.md."""

import contextlib
import io
import json
import os
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from .. import backend
from ..backend.types import NDArray
from ..conversion import to_ndarray
from ..devices import DeviceLike, check_device
from ..tensor import Tensor, wrap
from .files import drafting

FORMAT_VERSION = 1
MAX_DEPTH = 100
_METADATA_KEY, _CHECKSUM_KEY = "tinygrad_oni", "tinygrad_oni.crc32"
_STORED = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2",
    "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "u1",
}  # fmt: skip

type File = str | os.PathLike[str] | IO[bytes]


def _describe(value: Any, path: tuple[Any, ...], arrays: dict[str, NDArray]) -> Any:
    """The value as JSON, in which each array is replaced by the name that it gets in `arrays`."""
    name = ".".join(map(str, path))
    if len(path) > MAX_DEPTH:
        raise ValueError(f"cannot save data that contains itself, or is nested more than {MAX_DEPTH} deep")
    if isinstance(value, Tensor | np.ndarray):
        while name in arrays or name in ("", "__metadata__"):
            name += "_"
        arrays[name] = (
            np.asarray(backend.read(value._array), order="C") if isinstance(value, Tensor) else to_ndarray(value)
        )
        return (
            {"array": name} if isinstance(value, np.ndarray) else {"tensor": name, "requires_grad": value.requires_grad}
        )
    if isinstance(value, Mapping):
        pairs = [
            [_describe(key, (*path, "key"), arrays), _describe(x, (*path, key), arrays)] for key, x in value.items()
        ]
        if (versions := getattr(value, "_metadata", None)) is None:
            return {"dict": pairs}
        return {"dict": pairs, "metadata": _describe(versions, (*path, "_metadata"), arrays)}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_describe(item, (*path, index), arrays) for index, item in enumerate(value)]}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(
        f"cannot save {type(value).__name__}{f' at {name}' if name else ''}: a file holds tensors, arrays, numbers and "
        "strings, in dicts, lists and tuples. For a model or an optimizer, save its state_dict()"
    )


def _rebuild(description: Any, arrays: dict[str, NDArray]) -> Any:
    match description:
        case {"tensor": str(name), "requires_grad": bool(requires_grad)}:
            return wrap(arrays.pop(name)).requires_grad_(requires_grad)
        case {"array": str(name)}:
            return arrays.pop(name)
        case {"dict": list(pairs), "metadata": versions}:
            state = OrderedDict(_rebuild({"dict": pairs}, arrays))
            state._metadata = _rebuild(versions, arrays)  # type: ignore[attr-defined]
            return state
        case {"dict": list(pairs)}:
            return {_rebuild(key, arrays): _rebuild(item, arrays) for key, item in pairs}
        case {"list": list(items)}:
            return [_rebuild(item, arrays) for item in items]
        case {"tuple": list(items)}:
            return tuple(_rebuild(item, arrays) for item in items)
        case dict() | list():
            raise ValueError("it describes something that save() never writes")
    return description


def _checksum(contents: str, arrays: dict[str, NDArray]) -> str:
    total = zlib.crc32(contents.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array, zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), total))
    return f"{total:08x}"


def _write_all(file: IO[bytes], content: bytes) -> None:
    """An unbuffered file may take only a part, and say how much."""
    done = 0
    while done < len(content):
        count = file.write(memoryview(content)[done:] if done else content)
        if not count and (count == 0 or isinstance(file, io.RawIOBase)):
            raise OSError(f"the file took only {done} of {len(content)} bytes")
        done += len(content) if count is None else count


def save(obj: Any, f: File) -> None:
    """Write tensors, arrays, numbers and strings, nested in dicts, lists and tuples. A path is replaced atomically."""
    arrays: dict[str, NDArray] = {}
    contents = json.dumps({"version": FORMAT_VERSION, "data": _describe(obj, (), arrays)})
    metadata = {_METADATA_KEY: contents, _CHECKSUM_KEY: _checksum(contents, arrays), "format": "pt"}
    if not isinstance(f, str | os.PathLike):
        _write_all(f, safetensors.numpy.save(arrays, metadata))
        return
    with drafting(f) as draft:
        try:
            safetensors.numpy.save_file(arrays, draft, metadata)
        except safetensors.SafetensorError as error:
            number = re.search(r"os error (\d+)", str(error))
            raise OSError(number and int(number[1]), os.strerror(int(number[1])) if number else str(error)) from None


def _decode(name: str, entry: dict[str, Any]) -> NDArray:
    kind = entry["dtype"]
    if kind not in _STORED:
        raise ValueError(f"{name} has the type {kind}, which tensors cannot hold")
    array = np.frombuffer(entry["data"], _STORED[kind]).reshape(entry["shape"])
    if kind == "BF16":  # the upper half of a float32
        array = np.left_shift(array, 16, dtype=np.uint32, out=...).view(np.float32)
    return to_ndarray(array, np.dtype(bool) if kind == "BOOL" else np.dtype(np.float32) if kind == "F16" else None)


def _read(f: File) -> tuple[dict[str, NDArray], dict[str, str] | None]:
    """The arrays and the metadata."""
    if isinstance(f, str | os.PathLike) and os.path.isfile(f):
        # This way takes one copy instead of three. The other converts types, and explains what is wrong with a file.
        with contextlib.suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(f, "np") as file:
            names = sorted(file.keys())
            if all(file.get_slice(name).get_dtype() in _STORED.keys() - {"F16", "BF16", "BOOL"} for name in names):
                return {name: file.get_tensor(name) for name in names}, file.metadata()
    data = Path(f).read_bytes() if isinstance(f, str | os.PathLike) else f.read()
    if data.startswith((b"PK\x03\x04", b"\x80\x02\x8a\x0a")):
        raise ValueError(
            "it is a zip or pickle file, as torch.save writes. Save it with safetensors.torch.save_file instead"
        )
    arrays = {name: _decode(name, entry) for name, entry in sorted(safetensors.deserialize(data))}
    return arrays, json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__")


def _parse(f: File) -> Any:
    arrays, metadata = _read(f)
    contents, checksum = map((metadata or {}).get, (_METADATA_KEY, _CHECKSUM_KEY))
    if checksum is not None and checksum != _checksum(contents or "", arrays):
        raise ValueError("it is damaged: its contents do not have the checksum that was saved with them")
    if contents is None:
        return {name: wrap(array) for name, array in arrays.items()}
    saved = json.loads(contents)
    if saved["version"] != FORMAT_VERSION:
        raise ValueError(f"it has format version {saved['version']}, and this release reads version {FORMAT_VERSION}")
    return _rebuild(saved["data"], arrays)


def load(f: File, map_location: DeviceLike = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any safetensors file as a dict. Half-precision tensors become float32.

    No file can run code, so `weights_only` holds whatever its value.
    """
    check_device(map_location)
    name = os.fspath(f) if isinstance(f, str | os.PathLike) else "this file"
    try:
        return _parse(f)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"cannot load {name}: it is damaged, or is not a safetensors file ({error})") from None
