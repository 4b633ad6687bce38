"""The folder that holds one run's checkpoint, metrics and pictures."""

import io
import itertools
import json
from pathlib import Path
from typing import Any

from tinygrad_oni.utils.files import remove_drafts, write_atomically
from tinygrad_oni.utils.serialization import load, save

from . import ranks
from .errors import RunError

CHECKPOINT, METRICS, MODEL = "checkpoint.safetensors", "metrics.json", "model.safetensors"
_CLAIM = ".oni-{}"


def claim_folder(out: Path | None, name: str, resume: bool = False) -> Path:
    """A folder that holds no other run: `out`, or else the first free one of runs/NAME, runs/NAME-2 and so on."""
    if resume and out is None:
        raise RunError("--resume needs --out, to say which run to continue")
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    for folder in numbered if out is None else [out]:
        if resume and (folder / _CLAIM.format(name)).exists():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        try:
            if not any(any(folder.glob(file)) for file in (CHECKPOINT, METRICS, MODEL, _CLAIM.format("*"))):
                (folder / _CLAIM.format(name)).touch(exist_ok=False)  # exclusive, so that two runs cannot both win
                return folder
        except FileExistsError:
            pass
    advice = "" if resume or name == "demo" else "continue it with --resume, or "
    raise RunError(f"{out} already holds a run: {advice}choose another --out")


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def write_figure(path: Path, figure: Any) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    write_atomically(path, png.getvalue())
    return png.getvalue()


class Checkpoint:
    """A run's saved state, which only a run with the same settings may continue."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.path, self.settings = folder / CHECKPOINT, settings

    def _read_file(self) -> dict[str, Any] | None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        remove_drafts(self.path.parent)
        return read_saved(self.path, "settings", "state") if self.path.exists() else None

    def read(self) -> dict[str, Any] | None:
        if ranks.from_first(self.settings) != self.settings:
            raise RunError("the ranks do not all have the same settings and data")
        saved = ranks.from_first(self._read_file() if ranks.is_first() else None)
        if saved is None:
            return None
        before = saved["settings"]
        changes = [
            f"{name} was {before.get(name)}, not {now}"
            for name, now in self.settings.items()
            if before.get(name) != now
        ]
        if changes:
            raise RunError(f"{self.path} is from a run with other settings: {'; '.join(changes)}")
        state: dict[str, Any] = saved["state"]
        return state

    def write(self, state: dict[str, Any]) -> None:
        if ranks.is_first():
            save({"settings": self.settings, "state": state}, self.path)


def read_saved(path: Path, *keys: str) -> dict[str, Any]:
    try:
        saved = load(path)
    except ValueError as error:
        raise RunError(str(error)) from None
    if not (isinstance(saved, dict) and all(key in saved for key in keys)):
        raise RunError(f"{path} was not written by `oni train`")
    return saved
