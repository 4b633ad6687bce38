"""`oni train`: one recipe on one data set."""

from pathlib import Path

from tinygrad_oni import viz

from .classifier import Classifier
from .recipes import METHODS
from .run_folder import METRICS, write_json
from .training import Metrics, fit


def train(task: Classifier, epochs: int, folder: Path) -> None:
    label, data = f"{task.recipe.name} with {METHODS[task.recipe.method]}", task.data
    print(
        f"Training {label} on {data.name}: {len(data.train):,} examples. Results go to {folder}",
        flush=True,
    )

    def write_metrics(history: list[Metrics]) -> None:
        write_json(folder / METRICS, {"settings": task.settings, "epochs": history})

    history = fit(task, epochs, task.checkpoint_in(folder), label=task.recipe.name, after_epoch=write_metrics)
    write_metrics(history)
    viz.plot_training_curves(history, f"{label} on {data.name}").savefig(folder / "curves.png")
    print(f"Wrote curves.png and {METRICS} to {folder}")
