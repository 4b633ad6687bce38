"""Writing a file so that it is either complete or unchanged."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

DRAFT_SUFFIX = ".partial"


@contextlib.contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, whose file replaces `path` at the end. Until then, only this user can read it."""
    target = Path(path).resolve()  # through a symbolic link, as open() would go
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # a pipe or a device must stay what it is
    try:
        with tempfile.TemporaryDirectory(DRAFT_SUFFIX, ".", None if is_stream else target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch()
            mode = (target if target.is_file() else draft).stat().st_mode
            yield draft
            with draft.open("r+b") as file:
                if is_stream:
                    with open(path, "wb") as stream:
                        shutil.copyfileobj(file, stream)
                    return
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    with drafting(path) as draft:
        draft.write_bytes(content)


def remove_drafts(folder: Path) -> None:
    """Those of a process that was killed while writing."""
    for leftover in folder.glob(f".*{DRAFT_SUFFIX}"):
        shutil.rmtree(leftover, ignore_errors=True)
