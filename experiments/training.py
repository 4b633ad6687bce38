"""The training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from tqdm import tqdm

import tinygrad_oni as oni
from tinygrad_oni.backend.types import NDArray

from . import ranks
from .errors import RunError
from .run_folder import Checkpoint

type Metrics = dict[str, float]


class Task(Protocol):
    """What is trained, and how."""

    batch_size: int

    def epoch_order(self) -> NDArray:
        """The rows of the training set for one epoch."""

    def train_step(self, rows: NDArray) -> Metrics:
        """Learn from a batch, and return averages over it."""

    def end_epoch(self) -> Metrics: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Stateful:
    """Saves and restores the attributes named in `parts`, each of which has a state dict."""

    parts: tuple[str, ...]

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in self.parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.parts:
            getattr(self, name).load_state_dict(state[name])


class Diverged(RunError):
    def __init__(self, finding: str, epochs: list[Metrics]) -> None:
        super().__init__(f"{finding}. Try a lower --lr")
        self.finding, self.epochs = finding, epochs


@dataclass
class Progress:
    """Finished epochs, and how far the present one has come."""

    epochs: list[Metrics] = field(default_factory=list)
    order: NDArray = field(default_factory=lambda: np.zeros(0, np.int64))
    done: int = 0
    sums: Metrics = field(default_factory=dict)


class _Interruption:
    """Turns a first Ctrl-C into a flag, so that no step is left half done. A second one acts at once."""

    def __init__(self) -> None:
        self.signalled = self.agreed = False
        is_main = threading.current_thread() is threading.main_thread()
        self.handles = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def _notice(self, *_: object) -> None:
        self.signalled = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def __enter__(self) -> Self:
        if self.handles:
            signal.signal(signal.SIGINT, self._notice)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def is_set(self) -> bool:
        """All ranks stop after the same step."""
        self.agreed = self.agreed or ranks.summed(self.signalled)[0] > 0
        return self.agreed


def fit(
    task: Task,
    epochs: int,
    checkpoint: Checkpoint | None = None,
    *,
    label: str | None = None,
    after_epoch: Callable[[list[Metrics]], None] | None = None,
) -> list[Metrics]:
    """Train until `epochs` are done, and return each one's metrics. With a label, progress is shown.

    A checkpoint is continued if it exists, and is written after each epoch and on Ctrl-C.
    """
    progress = Progress()
    if checkpoint and (saved := checkpoint.read()):
        task.load_state_dict(saved["task"])
        oni.set_rng_state(saved["random"])
        progress = Progress(**saved["progress"])
        if len(progress.epochs) + bool(progress.done) > epochs:
            raise RunError(f"{checkpoint.path} is already past epoch {epochs}: ask for more --epochs")

    def save() -> None:
        if checkpoint:
            checkpoint.write({"task": task.state_dict(), "random": oni.get_rng_state(), "progress": vars(progress)})

    with _Interruption() as interrupted:
        while len(progress.epochs) < epochs and not interrupted.is_set():
            started, title = time.perf_counter(), label and f"{label}, epoch {len(progress.epochs) + 1}/{epochs}"
            if _train_epoch(task, progress, title, interrupted):
                averages = {name: total / progress.done for name, total in progress.sums.items()}
                progress = Progress(
                    [*progress.epochs, {"epoch": len(progress.epochs) + 1, **averages, **task.end_epoch()}]
                )
                if title:
                    print(
                        f"{title}: {describe(progress.epochs[-1])} ({time.perf_counter() - started:.1f} s)", flush=True
                    )
            save()
            if after_epoch and not progress.done:
                after_epoch(progress.epochs)
    if interrupted.is_set():
        raise KeyboardInterrupt
    return progress.epochs


def _train_epoch(task: Task, progress: Progress, title: str | None, interrupted: _Interruption) -> bool:
    """Whether the epoch was finished."""
    if not len(progress.order):
        progress.order = task.epoch_order()
    total = len(progress.order)
    with tqdm(
        desc=title, total=total, initial=progress.done, unit=" examples", leave=False, disable=None if title else True
    ) as bar:
        while progress.done < total and not interrupted.is_set():
            rows = progress.order[progress.done : progress.done + task.batch_size]
            for name, value in task.train_step(rows).items():
                if not math.isfinite(value):
                    where = f"epoch {len(progress.epochs) + 1}, step {progress.done // task.batch_size + 1}"
                    what = f"{name.replace('_', ' ')} became {'NaN' if math.isnan(value) else 'infinite'}"
                    raise Diverged(f"training diverged: {what} in {where}", progress.epochs)
                progress.sums[name] = progress.sums.get(name, 0.0) + value * len(rows)
            progress.done += len(rows)
            bar.update(len(rows))
    return progress.done == total


def formatted(name: str, value: float) -> str:
    return f"{value:.1%}" if "accuracy" in name else f"{value:.4g}"


def describe(metrics: Metrics) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {formatted(name, value)}" for name, value in metrics.items() if name != "epoch"
    )
