"""What an experiment is made of."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tinygrad_oni import viz

from ..data.dataset import Dataset
from ..training import Metrics, Task


@dataclass
class Outcome:
    """One arm of an experiment, over all seeds."""

    histories: list[list[Metrics]] = field(default_factory=list)
    finals: list[Metrics] = field(default_factory=list)  # measured on each trained model
    picture: Any = None  # what the experiment draws, from the first seed
    diverged: bool = False

    @property
    def curve(self) -> list[Metrics]:
        """The mean over seeds, for the epochs that all of them finished."""
        return [_mean(list(epochs)) for epochs in zip(*self.histories)]

    @property
    def final(self) -> Metrics:
        return {} if self.diverged else self.curve[-1] | _mean(self.finals)

    def last(self, metric: str) -> float:
        return self.final.get(metric, np.nan)

    def average(self, metric: str, epochs: int | None = None) -> float:
        return np.inf if self.diverged else float(np.mean([epoch[metric] for epoch in self.curve[:epochs]]))


def _mean(runs: list[Metrics]) -> Metrics:
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}


type Outcomes = dict[str, Outcome]
type Arms = dict[str, Callable[[int], Task]]  # each makes its task from a seed


class Experiment:
    """Several arms that are trained alike, and a claim about how they compare."""

    name: str
    claim: str
    setting: str
    epochs: int
    load: Callable[[Path | None], Dataset]

    def __init__(self, data: Dataset, options: argparse.Namespace, folder: Path) -> None:
        self.data, self.options, self.folder = data, options, folder

    def arms(self) -> Arms:
        raise NotImplementedError

    def measure(self, task: Any) -> tuple[Metrics, Any]:
        """Further numbers about a trained task, and something to draw."""
        return {}, None

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        """Whether the claim held, and the test and the figures that decided it."""
        raise NotImplementedError

    def figures(self, outcomes: Outcomes) -> dict[str, Figure]:
        curves = {label: outcome.curve for label, outcome in outcomes.items() if outcome.curve}
        return {"curves": viz.plot_training_curves(curves)} if curves else {}


def listed(values: dict[str, float], style: str) -> str:
    return ", ".join(
        f"{label} {value:{style}}" if np.isfinite(value) else f"{label} diverged" for label, value in values.items()
    )
