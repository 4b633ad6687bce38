"""`oni train`: one recipe on one data set."""

from pathlib import Path

from tinygrad_oni import viz

from . import ranks
from .classifier import Classifier
from .recipes import METHODS
from .run_folder import METRICS, MODEL, write_figure, write_json
from .trained import save_model
from .training import Metrics, fit


def train(task: Classifier, epochs: int, folder: Path) -> None:
    if not ranks.is_first():
        fit(task, epochs, task.checkpoint_in(folder))
        return
    label, data = f"{task.recipe.name} with {METHODS[task.recipe.method]}", task.data
    examples = f"{len(data.train):,} examples of shape {data.shape} in {len(data.classes)} classes"
    print(f"Training {label} on {data.name}: {examples}. Results go to {folder}", flush=True)

    def write_results(history: list[Metrics]) -> None:
        save_model(task, folder)
        write_json(folder / METRICS, {"settings": task.settings, "epochs": history})

    history = fit(task, epochs, task.checkpoint_in(folder), label=task.recipe.name, after_epoch=write_results)
    write_results(history)
    write_figure(folder / "curves.png", viz.plot_training_curves(history, f"{label} on {data.name}"))
    print(f"Wrote curves.png, {METRICS} and {MODEL} to {folder}")
