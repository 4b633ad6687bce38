"""Compiled kernels on disk, one file each.

Numba's own cache misses changes in other modules, lets processes that start together write different
builds under one name, and does not read a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import os
import pickle
import secrets
import sys
import time
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

from .llvm.host import TARGET

SUFFIX = ".kernel"
UNUSED_SECONDS = 30 * 24 * 3600  # after which a file is removed, since its install may be gone
NOTICE_SECONDS = 1.5


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _release() -> str:
    """All that shapes a kernel's code. That includes constants from anywhere in the backend."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return digest(numba.__version__, llvmlite.__version__, np.__version__, *[file.read_bytes() for file in sources])


def _platform() -> str:
    """Hosts and interpreters may share a folder. An extension's suffix names the ABI."""
    return digest(TARGET, importlib.machinery.EXTENSION_SUFFIXES[0])


def _folders() -> list[Path]:
    """Beside the source, the files would outlive `pip uninstall`, and their folder would hide an editable install."""
    roots = [numba.config.CACHE_DIR, AppDirs("numba", appauthor=False).user_cache_dir]
    install = caching.UserWideCacheLocator.get_suitable_cache_subpath(__file__)
    chosen = roots[:1] if roots[0] and (os.access(roots[0], os.W_OK) or not os.path.exists(roots[0])) else roots
    return [Path(root, install) for root in chosen if root]


@functools.cache
def _remove_old_builds(folder: Path) -> None:
    for file in {*folder.iterdir(), *folder.parent.glob(f"*/*{SUFFIX}")}:
        with contextlib.suppress(OSError):
            outdated = file.parent == folder and not file.name.startswith(_release())
            if outdated or file.stat().st_mtime < time.time() - UNUSED_SECONDS:
                file.unlink()


class _Notice:
    """Tells a user at a terminal, once, why a first run pauses."""

    def __init__(self) -> None:
        self.since: float | None = None
        self.given = False

    def compiling(self) -> None:
        self.since = self.since or time.monotonic()
        if not self.given and time.monotonic() - self.since > NOTICE_SECONDS and sys.stderr and sys.stderr.isatty():
            self.given = True
            print("tinygrad_oni is compiling kernels for this machine. Later runs will reuse them.", file=sys.stderr)


_notice = _Notice()


class DiskCache(caching.NullCache):
    """For the dispatcher of one build of one kernel. Any trouble with the disk costs only a compilation."""

    def __init__(self, name: str) -> None:
        self._name = f"{_release()}.{_platform()}.{name}{SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for file in [folder / self._name for folder in _folders()]:
            try:
                content = file.read_bytes()
            except OSError:
                continue
            checksum, payload = content[:32], content[32:]
            if hashlib.sha256(payload).digest() == checksum:  # damaged machine code would crash the process
                with contextlib.suppress(OSError):
                    os.utime(file)
                return CompileResult._rebuild(context, *pickle.loads(payload))
        _notice.compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload, folder = serialize.dumps(compiled._reduce()), _folders()[-1]
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            _remove_old_builds(folder)
            draft = folder / f"{self._name}.{secrets.token_hex(8)}{SUFFIX}"
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder / self._name)
