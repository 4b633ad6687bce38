"""Trains an experiment's arms, and writes what came out."""

import argparse
import re
import time
from typing import Any

import numpy as np

from ..run_folder import METRICS, Checkpoint, claim_folder, write_figure, write_json
from ..training import Diverged, Task, fit
from .course import FullyConnected, InitialScale, Optimizers
from .experiment import Arms, Experiment, Outcome, Outcomes
from .paper import Convolutional, DeepNetwork, Generative, Iterations, Scaling, Spectrum
from .report import write_report

_KINDS = FullyConnected, Optimizers, InitialScale, DeepNetwork, Spectrum, Scaling, Iterations, Convolutional, Generative
EXPERIMENTS: dict[str, type[Experiment]] = {kind.name: kind for kind in _KINDS}


def _epoch_seconds(task: Task) -> float:
    order, times = task.epoch_order(), []
    for _ in range(4):
        start = time.perf_counter()
        task.train_step(order[: task.batch_size])
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:])) * len(order) / task.batch_size  # the first may compile


def duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def _train(experiment: Experiment, arms: Arms, epochs: int, seeds: int, settings: dict[str, Any]) -> Outcomes:
    outcomes = {label: Outcome() for label in arms}
    for label, outcome in outcomes.items():
        for seed in range(seeds):
            task, title = arms[label](seed), f"{label}, seed {seed}"
            checkpoint = Checkpoint(experiment.folder / re.sub(r"[^\w.]+", "-", title), settings | {"arm": title})
            try:
                history = fit(task, epochs, checkpoint, label=title if len(arms) < 20 else None)
                numbers, picture = experiment.measure(task)
                outcome.finals.append(numbers)
                outcome.picture = outcome.picture if seed else picture
            except Diverged as error:
                print(f"{title}: {error.finding}", flush=True)
                history, outcome.diverged = error.epochs, True
            outcome.histories.append(history)
    return outcomes


def reproduce(options: argparse.Namespace) -> None:
    kind = EXPERIMENTS[options.name]
    data, epochs = kind.load(options.data), options.epochs or kind.epochs
    folder = options.out = claim_folder(options.out, f"reproduce-{kind.name}", options.resume)
    experiment = kind(data, options, folder)
    sizes = {name: getattr(options, name) for name in ("g", "k", "width") if name in options}
    arms, settings = experiment.arms(), {"experiment": kind.name, "data": data.fingerprint, **sizes}
    estimate = epochs * options.seeds * sum(_epoch_seconds(make(0)) for make in arms.values())
    print(
        f"{kind.name}: {len(arms) * options.seeds} runs of {epochs} epochs, about {duration(estimate)} in all.",
        flush=True,
    )
    outcomes = _train(experiment, arms, epochs, options.seeds, settings)
    held, finding = experiment.judge(outcomes)
    runs = {
        label: {"diverged": o.diverged, "final": o.final, "epochs_by_seed": o.histories}
        for label, o in outcomes.items()
    }
    settings |= {"epochs": epochs, "seeds": options.seeds}
    write_json(
        folder / METRICS,
        {"settings": settings, "claim": kind.claim, "held": bool(held), "finding": finding, "runs": runs},
    )
    pictures = {
        name: write_figure(folder / f"{name}.png", figure) for name, figure in experiment.figures(outcomes).items()
    }
    write_report(folder / "report.html", experiment, settings, outcomes, pictures)
    print(
        f"{kind.claim}\n{'It held' if held else 'It did not hold'}. {finding}\nThe report is {folder / 'report.html'}"
    )
