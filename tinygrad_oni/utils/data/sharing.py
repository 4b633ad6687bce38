"""Handing a data set to other processes without giving each a copy of its arrays."""

import io
import mmap
import pickle
import tempfile
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

SMALLEST_SHARED = 1 << 16  # in bytes
_ALIGNMENT = 64


class Shared:
    """An argument for new processes, each of which calls `open()`. A forked one simply inherits the value.

    For the others, large arrays are written once to a temporary file, which they all map. Their writes stay their own.
    """

    def __init__(self, value: Any) -> None:
        self._value = value
        self._file: Any = None
        self._places: dict[tuple[int, int], tuple[int, memoryview]] = {}  # the view keeps its address taken

    def open(self) -> Any:
        return self._value

    def close(self) -> None:
        """Once every process has opened it."""
        self._places.clear()
        if self._file:
            self._file.close()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        # Locks, queues and shared values can only be pickled now, while a process is being started.
        stream, spans = io.BytesIO(), list[tuple[int, int]]()

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            if (content := buffer.raw()).nbytes >= SMALLEST_SHARED:
                spans.append(self._written(content))
            return content.nbytes < SMALLEST_SHARED

        ForkingPickler(stream, 5, True, is_inline).dump(self._value)
        return _Received, (stream.getvalue(), self._file and self._file.name, spans)

    def _written(self, content: memoryview) -> tuple[int, int]:
        key = np.frombuffer(content, np.uint8).ctypes.data, content.nbytes
        if key not in self._places:
            self._file = file = self._file or tempfile.NamedTemporaryFile(prefix="tinygrad_oni-")  # noqa: SIM115
            self._places[key] = file.seek(file.tell() + -file.tell() % _ALIGNMENT), content
            file.write(content)
            file.flush()
        return self._places[key][0], content.nbytes


class _Received:
    def __init__(self, pickled: bytes, path: str | None, spans: list[tuple[int, int]]) -> None:
        self.pickled, self.path, self.spans = pickled, path, spans

    def open(self) -> Any:
        pickled, self.pickled, memory = self.pickled, b"", memoryview(b"")
        if self.path:
            with open(self.path, "rb") as file:
                memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(pickled, buffers=[memory[start : start + length] for start, length in self.spans])
